/* Integers at seven bits a byte, lowest first, as protobuf has them. */
#ifndef GT_BASE_VARINT_H
#define GT_BASE_VARINT_H

#include "base/buffer.h"

#define GT_VARINT_LONGEST 10

/* Needs room for GT_VARINT_LONGEST bytes. Returns the end of what it wrote. */
static inline uint8_t *gt_varint_put(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

/* Returns what follows the number, or NULL when it is cut off or too long. */
static inline const uint8_t *gt_varint_get(const uint8_t *in, const uint8_t *end, uint64_t *value)
{
	uint64_t result = 0;

	for (unsigned shift = 0; shift < 64 && in < end; shift += 7) {
		result |= (uint64_t)(*in & 0x7f) << shift;
		if (*in++ < 0x80) {
			*value = result;
			return in;
		}
	}
	return NULL;
}

static inline void gt_buffer_varint(struct gt_buffer *buffer, uint64_t value)
{
	uint8_t *room = (uint8_t *)gt_buffer_reserve(buffer, GT_VARINT_LONGEST);

	if (GT_LIKELY(room))
		buffer->size += (size_t)(gt_varint_put(room, value) - room);
}

#endif
