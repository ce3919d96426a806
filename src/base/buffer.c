#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool gt_buffer_grow(struct gt_buffer *buffer, size_t extra)
{
	char *data = NULL;
	size_t capacity = GT_MAX(buffer->size + extra + 64, buffer->capacity * 2);

	if (extra < SIZE_MAX / 4)
		data = realloc(buffer->is_borrowed ? NULL : buffer->data, capacity);
	if (!data) {
		buffer->failed = true;
		return false;
	}
	if (buffer->is_borrowed)
		memcpy(data, buffer->data, buffer->size);
	buffer->is_borrowed = false;
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

void gt_buffer_finish(struct gt_buffer *buffer)
{
	if (!buffer->is_borrowed)
		free(buffer->data);
	*buffer = (struct gt_buffer){0};
}

void gt_buffer_vprintf(struct gt_buffer *buffer, const char *format, va_list given)
{
	for (size_t wanted = 128; gt_buffer_reserve(buffer, wanted);) {
		size_t room = buffer->capacity - buffer->size;
		va_list arguments;

		va_copy(arguments, given);
		int size = vsnprintf(buffer->data + buffer->size, room, format, arguments);
		va_end(arguments);
		if (size < 0)
			break;
		if ((size_t)size < room) {
			buffer->size += (size_t)size;
			return;
		}
		wanted = (size_t)size;
	}
	buffer->failed = true;
}

void gt_buffer_printf(struct gt_buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	gt_buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

/* The digits go straight into place, two at a time: times have a dozen or more. */
void gt_buffer_uint(struct gt_buffer *buffer, uint64_t value)
{
	size_t size = 1;

	for (uint64_t limit = 10; size < 20 && value >= limit; limit *= 10)
		size++;
	char *first = gt_buffer_reserve(buffer, size);

	if (!first)
		return;
	buffer->size += size;
	for (; size >= 2; value /= 100) {
		unsigned pair = (unsigned)(value % 100);

		first[--size] = (char)('0' + pair % 10);
		first[--size] = (char)('0' + pair / 10);
	}
	if (size)
		*first = (char)('0' + value);
}

void gt_buffer_int(struct gt_buffer *buffer, int64_t value)
{
	if (value < 0)
		gt_buffer_byte(buffer, '-');
	gt_buffer_uint(buffer, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

const char *gt_buffer_string(struct gt_buffer *buffer)
{
	char *end = gt_buffer_reserve(buffer, 1);

	if (!end)
		return "";
	*end = '\0';
	return buffer->data;
}

void *gt_array_reach_bytes(void *items_address, size_t *count, size_t *capacity, size_t item_size,
			   size_t index)
{
	char *items;

	memcpy(&items, items_address, sizeof(items));
	if (index >= *capacity) {
		if (index > SIZE_MAX / 4)
			return NULL;
		size_t grown = GT_MAX(index + 8, *capacity * 2);

		items = reallocarray(items, grown, item_size);
		if (!items)
			return NULL;
		memcpy(items_address, &items, sizeof(items));
		*capacity = grown;
	}
	if (index >= *count) {
		memset(items + *count * item_size, 0, (index + 1 - *count) * item_size);
		*count = index + 1;
	}
	return items + index * item_size;
}
