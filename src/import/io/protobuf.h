/* Walks the fields of a protobuf message that lies in memory. */
#ifndef GT_IMPORT_IO_PROTOBUF_H
#define GT_IMPORT_IO_PROTOBUF_H

#include "base/names.h"
#include "base/varint.h"

enum gt_wire_type {
	GT_WIRE_VARINT = 0,
	GT_WIRE_FIXED64 = 1,
	GT_WIRE_BYTES = 2,
	GT_WIRE_FIXED32 = 5,
};

/* Of `value` and `bytes`, the one that the wire type does not have is 0 or empty. */
struct gt_wire_field {
	uint32_t number;
	enum gt_wire_type type;
	uint64_t value;
	struct gt_text bytes;
};

static inline __attribute__((always_inline)) bool gt_wire_varint(struct gt_text *rest,
								 uint64_t *value)
{
	const uint8_t *first = (const uint8_t *)rest->bytes;

	if (GT_LIKELY(rest->size && *first < 0x80)) {
		*value = *first;
		*rest = (struct gt_text){rest->bytes + 1, rest->size - 1};
		return true;
	}

	const uint8_t *next = rest->size ? gt_varint_get(first, first + rest->size, value) : NULL;

	if (next)
		*rest = (struct gt_text){(const char *)next, rest->size - (size_t)(next - first)};
	return next;
}

static inline bool gt_wire_fixed(struct gt_text *rest, size_t size, uint64_t *value)
{
	if (rest->size < size)
		return false;
	*value = 0;
	for (size_t i = 0; i < size; i++)
		*value |= (uint64_t)(uint8_t)rest->bytes[i] << 8 * i;
	*rest = (struct gt_text){rest->bytes + size, rest->size - size};
	return true;
}

/* Takes the next field, but for its bytes, if it has any: `value` is then their size. At a
 * malformed one it returns false, and leaves `rest` as it was. */
static inline __attribute__((always_inline)) bool gt_wire_header(struct gt_text *rest,
								 struct gt_wire_field *field)
{
	struct gt_text in = *rest;
	uint64_t tag;

	if (!gt_wire_varint(&in, &tag) || tag < 8 || tag > UINT32_MAX)
		return false;
	*field = (struct gt_wire_field){(uint32_t)(tag >> 3), tag & 7, 0, {"", 0}};
	if (field->type == GT_WIRE_BYTES || field->type == GT_WIRE_VARINT) {
		if (!gt_wire_varint(&in, &field->value))
			return false;
	} else if ((field->type != GT_WIRE_FIXED64 && field->type != GT_WIRE_FIXED32) ||
		   !gt_wire_fixed(&in, field->type == GT_WIRE_FIXED64 ? 8 : 4, &field->value)) {
		return false;
	}
	*rest = in;
	return true;
}

/* Takes the next field. At a malformed one it returns false, and leaves `rest` not empty. */
static inline __attribute__((always_inline)) bool gt_wire_field(struct gt_text *rest,
								struct gt_wire_field *field)
{
	struct gt_text in = *rest;

	if (!gt_wire_header(&in, field))
		return false;
	if (field->type == GT_WIRE_BYTES) {
		if (field->value > in.size)
			return false;
		field->bytes = (struct gt_text){in.bytes, field->value};
		in = (struct gt_text){in.bytes + field->value, in.size - field->value};
		field->value = 0;
	}
	*rest = in;
	return true;
}

/* Fills fields[n] with the last field numbered n, for each n below `count`; the number of one that
 * is absent is 0. Returns whether the message is well formed. */
static inline bool gt_wire_fields(struct gt_text message, struct gt_wire_field *fields,
				  size_t count)
{
	for (size_t i = 0; i < count; i++)
		fields[i] = (struct gt_wire_field){.bytes = {"", 0}};
	for (struct gt_wire_field field; gt_wire_field(&message, &field);) {
		if (field.number >= count)
			continue;
		/* A copy of the whole would wait for the stores of its members. */
		fields[field.number].number = field.number;
		fields[field.number].type = field.type;
		fields[field.number].value = field.value;
		fields[field.number].bytes.bytes = field.bytes.bytes;
		fields[field.number].bytes.size = field.bytes.size;
	}
	return !message.size;
}

/* The numbers of one repeated field, packed or not. */
struct gt_repeated {
	struct gt_text message;
	uint32_t number;
	enum gt_wire_type type; /* Varint or fixed64. */
	struct gt_text packed;
};

static inline struct gt_repeated gt_wire_repeated(struct gt_text message, uint32_t number,
						  enum gt_wire_type type)
{
	return (struct gt_repeated){message, number, type, {"", 0}};
}

static inline bool gt_wire_next(struct gt_repeated *list, uint64_t *value)
{
	struct gt_wire_field field;

	while (!(list->type == GT_WIRE_VARINT ? gt_wire_varint(&list->packed, value)
					      : gt_wire_fixed(&list->packed, 8, value))) {
		if (!gt_wire_field(&list->message, &field))
			return false;
		if (field.number != list->number)
			continue;
		list->packed = field.bytes;
		*value = field.value;
		if (field.type != GT_WIRE_BYTES)
			break;
	}
	return true;
}

static inline double gt_wire_double(uint64_t bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

#endif
