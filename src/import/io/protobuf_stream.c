#include "import/io/protobuf_stream.h"

#include <inttypes.h>

#define LONGEST_HEADER (2 * GT_VARINT_LONGEST)

static bool stop(struct gt_wire_stream *stream, enum gt_wire_fault fault)
{
	stream->fault = fault;
	return false;
}

bool gt_wire_stream_field(struct gt_wire_stream *stream, struct gt_wire_message *message,
			  struct gt_wire_field *field)
{
	struct gt_window *window = stream->window;
	uint64_t unread = message->next - gt_wire_offset(stream);

	if (stream->fault)
		return false;
	if (GT_LIKELY(unread + LONGEST_HEADER <= gt_window_size(window)))
		window->at += unread;
	else if (gt_window_skip(window, unread, stream->err) < 0 ||
		 gt_window_fill(window, LONGEST_HEADER, stream->err) < 0)
		return stop(stream, GT_WIRE_FAILED);
	else if (gt_wire_offset(stream) < message->next)
		return stop(stream, GT_WIRE_CUT);
	if (message->next == message->end)
		return false;

	struct gt_text rest = gt_window_text(window);

	if (GT_UNLIKELY(!gt_wire_header(&rest, field))) {
		if (!rest.size && message->end == GT_WIRE_NO_END)
			return false;
		return stop(stream, rest.size < LONGEST_HEADER ? GT_WIRE_CUT : GT_WIRE_DAMAGED);
	}

	uint64_t first = gt_window_offset(window, rest.bytes);
	uint64_t size = field->type == GT_WIRE_BYTES ? field->value : 0;

	if (GT_UNLIKELY(first > message->end || size > message->end - first || size > INT64_MAX))
		return stop(stream, GT_WIRE_DAMAGED);
	window->at = rest.bytes;
	message->next = first + size;
	return true;
}

struct gt_text gt_wire_stream_bytes(struct gt_wire_stream *stream,
				    const struct gt_wire_field *field)
{
	struct gt_window *window = stream->window;
	uint64_t size = field->type == GT_WIRE_BYTES ? field->value : 0;

	if (gt_window_fill(window, GT_MIN(size, GT_RECORD_LIMIT), stream->err) < 0) {
		stop(stream, GT_WIRE_FAILED);
	} else if (GT_LIKELY(size <= gt_window_size(window))) {
		return (struct gt_text){window->at, size};
	} else if (window->ended) {
		stop(stream, GT_WIRE_CUT);
	} else {
		gt_error_set(stream->err,
			     "%s: offset %" PRIu64 ": an event or name is longer than the limit of "
			     "%d MiB; if the file is damaged, copy it again",
			     window->label, gt_wire_offset(stream), GT_RECORD_LIMIT_MIB);
		stop(stream, GT_WIRE_FAILED);
	}
	return (struct gt_text){"", 0};
}
