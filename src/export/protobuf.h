/* Appends protobuf fields to a buffer. */
#ifndef GT_EXPORT_PROTOBUF_H
#define GT_EXPORT_PROTOBUF_H

#include "base/names.h"
#include "base/text.h"
#include "base/varint.h"

enum gt_proto_wire {
	GT_PROTO_VARINT = 0,
	GT_PROTO_FIXED64 = 1,
	GT_PROTO_BYTES = 2,
};

static inline void gt_proto_uint(struct gt_buffer *out, unsigned field, uint64_t value)
{
	gt_buffer_varint(out, field << 3 | GT_PROTO_VARINT);
	gt_buffer_varint(out, value);
}

/* A fixed64 or a double. */
static inline void gt_proto_fixed(struct gt_buffer *out, unsigned field, const void *value)
{
	gt_buffer_varint(out, field << 3 | GT_PROTO_FIXED64);
	gt_buffer_append(out, value, sizeof(uint64_t));
}

/* Begins a field whose length is not known yet. Give the result to gt_proto_close. */
static inline size_t gt_proto_open(struct gt_buffer *out, unsigned field)
{
	gt_buffer_varint(out, field << 3 | GT_PROTO_BYTES);
	gt_buffer_byte(out, 0);
	return out->size;
}

/* One byte was left for the length, which is enough for most; longer content moves up. */
static inline void gt_proto_close(struct gt_buffer *out, size_t content)
{
	uint8_t length[GT_VARINT_LONGEST];
	size_t size = out->size - content;
	size_t extra = (size_t)(gt_varint_put(length, size) - length) - 1;

	if (GT_UNLIKELY(out->failed || !gt_buffer_reserve(out, extra)))
		return;
	if (extra) {
		memmove(out->data + content + extra, out->data + content, size);
		memcpy(out->data + content, length + 1, extra);
		out->size += extra;
	}
	out->data[content - 1] = (char)length[0];
}

/* Readers may refuse a string that is not UTF-8, so it is made so. */
static inline void gt_proto_text(struct gt_buffer *out, unsigned field, struct gt_text text)
{
	size_t content = gt_proto_open(out, field);

	gt_text_utf8(out, text.bytes, text.size);
	gt_proto_close(out, content);
}

#endif
