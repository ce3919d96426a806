/* Walks protobuf messages of any size in a window. The caller goes into a field, takes it whole, or
 * ignores it, and the next call moves past whatever is left. */
#ifndef GT_IMPORT_IO_PROTOBUF_STREAM_H
#define GT_IMPORT_IO_PROTOBUF_STREAM_H

#include "import/io/protobuf.h"
#include "import/io/window.h"

/* The end of the outermost message, which only the end of the file shows. */
#define GT_WIRE_NO_END UINT64_MAX

/* After a fault every loop ends. */
enum gt_wire_fault {
	GT_WIRE_NO_FAULT,
	GT_WIRE_CUT,
	GT_WIRE_DAMAGED,
	GT_WIRE_FAILED, /* `err` says why. */
};

struct gt_wire_stream {
	struct gt_window *window;
	struct gt_error *err;
	enum gt_wire_fault fault;
};

/* A place in one message: start with `next` at its first byte. Both are offsets in the file. */
struct gt_wire_message {
	uint64_t next;
	uint64_t end;
};

static inline uint64_t gt_wire_offset(const struct gt_wire_stream *stream)
{
	return gt_window_offset(stream->window, stream->window->at);
}

/* The content of the field whose header was just read, which ends where its message goes on. */
static inline struct gt_wire_message gt_wire_enter(const struct gt_wire_stream *stream,
						   const struct gt_wire_message *outer)
{
	return (struct gt_wire_message){gt_wire_offset(stream), outer->next};
}

/* Reads the next field's header, as gt_wire_header does. */
bool gt_wire_stream_field(struct gt_wire_stream *stream, struct gt_wire_message *message,
			  struct gt_wire_field *field);
/* The content of the field whose header was just read, until the next call; empty after a fault. */
struct gt_text gt_wire_stream_bytes(struct gt_wire_stream *stream,
				    const struct gt_wire_field *field);

#endif
