#include "import/io/window.h"

#include "base/fuzzing.h"
#include "import/io/span.h"

#include <inttypes.h>
#include <stdlib.h>

/* Small enough to stay in the processor's cache between the read and the parse. */
#define USUAL_CAPACITY GT_SIZE_OR_FUZZING(256 << 10, 1024)

int gt_window_init(struct gt_window *window, struct gt_bytes *source, const char *label,
		   struct gt_error *err)
{
	static const char nothing[GT_WINDOW_PADDING];

	*window =
		(struct gt_window){.at = nothing, .end = nothing, .label = label, .source = source};
	return source ? 0 : gt_fail_memory(err);
}

void gt_window_finish(struct gt_window *window)
{
	gt_bytes_destroy(window->source);
	free(window->data);
	*window = (struct gt_window){0};
}

static int make_room(struct gt_window *window, size_t wanted, struct gt_error *err)
{
	size_t held = gt_window_size(window);

	if (wanted > window->capacity) {
		size_t capacity = GT_MAX(wanted, USUAL_CAPACITY);
		char *data = malloc(capacity + GT_WINDOW_PADDING);

		if (!data)
			return gt_fail_memory(err);
		memcpy(data, window->at, held);
		free(window->data);
		window->data = data;
		window->capacity = capacity;
	} else {
		memmove(window->data, window->at, held);
	}
	window->at = window->data;
	window->end = window->data + held;
	return 0;
}

int gt_window_refill(struct gt_window *window, size_t wanted, struct gt_error *err)
{
	size_t held = gt_window_size(window);
	size_t most = GT_MAX(wanted, USUAL_CAPACITY);
	struct gt_error cause;
	ssize_t got = 1;

	if (make_room(window, wanted, err) < 0)
		return -1;
	while (held < wanted && got > 0) {
		got = window->source->read(window->source, window->data + held, most - held,
					   &cause);
		held += (size_t)GT_MAX(got, 0);
		window->end_offset += (size_t)GT_MAX(got, 0);
	}
	window->ended = !got;
	window->end = window->data + held;
	memset(window->data + held, 0, GT_WINDOW_PADDING);
	if (got < 0 && !window->label)
		*err = cause;
	else if (got < 0)
		gt_error_set(err, "%s: %s", window->label, cause.message);
	return got < 0 ? -1 : 0;
}

int gt_window_skip(struct gt_window *window, uint64_t size, struct gt_error *err)
{
	while (size > gt_window_size(window) && !window->ended) {
		size -= gt_window_size(window);
		window->at = window->end;
		if (gt_window_refill(window, 1, err) < 0)
			return -1;
	}
	window->at += GT_MIN(size, gt_window_size(window));
	return 0;
}

int gt_window_line(struct gt_window *window, struct gt_text *line, struct gt_error *err)
{
	const char *stop;

	if (!window->newline)
		window->newline = gt_span_has(gt_window_text(window), "\n") ||
						  !gt_span_has(gt_window_text(window), "\r")
					  ? '\n'
					  : '\r';
	while (!(stop = memchr(window->at, window->newline, gt_window_size(window))) &&
	       !window->ended) {
		size_t held = gt_window_size(window);

		if (held >= GT_RECORD_LIMIT)
			return gt_fail(err,
				       "%s: offset %" PRIu64 ": a line is longer than the limit of "
				       "%d MiB; shorten or remove it",
				       window->label, gt_window_offset(window, window->at),
				       GT_RECORD_LIMIT_MIB);
		if (gt_window_refill(window, GT_MIN(held * 2 + 1, GT_RECORD_LIMIT), err) < 0)
			return -1;
	}
	if (window->at == window->end)
		return 0;
	*line = (struct gt_text){window->at, (size_t)((stop ? stop : window->end) - window->at)};
	window->at = stop ? stop + 1 : window->end;
	while (line->size && line->bytes[line->size - 1] == '\r')
		line->size--;
	return 1;
}
