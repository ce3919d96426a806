/* Decodes gzip, zstd and UTF-16, each chosen by its first bytes. */
#include "base/file.h"
#include "base/fuzzing.h"
#include "base/text.h"
#include "import/io/span.h"
#include "import/io/window.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>

#define HEAD_SIZE GT_SIZE_OR_FUZZING(64 << 10, 1024)
/* Browsers and upload tools sometimes compress a compressed file. */
#define MOST_COMPRESSIONS 3
#define NO_BREAK_SPACE "\xc2\xa0"
#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A window whose first bytes have been looked at, as a stream again. */
struct resumed {
	struct gt_bytes bytes;
	struct gt_window window;
	iconv_t from_utf16; /* Or NULL. */
	char converted[4096];
	size_t used, held;
};

static ssize_t read_utf16(struct gt_bytes *bytes, char *into, size_t size, struct gt_error *err)
{
	struct resumed *stream = (struct resumed *)bytes;
	struct gt_window *window = &stream->window;

	if (stream->used == stream->held) {
		if (gt_window_fill(window, 8, err) < 0)
			return -1;
		size_t left = gt_window_size(window), room = sizeof(stream->converted);
		char *out = stream->converted;

		iconv(stream->from_utf16, (char **)&window->at, &left, &out, &room);
		stream->used = 0;
		stream->held = sizeof(stream->converted) - room;
		if (!stream->held)
			bytes->damage =
				left ? "the UTF-16 text is damaged" : window->source->damage;
	}
	size = GT_MIN(size, stream->held - stream->used);
	memcpy(into, stream->converted + stream->used, size);
	stream->used += size;
	return (ssize_t)size;
}

static ssize_t read_as_it_is(struct gt_bytes *bytes, char *into, size_t size, struct gt_error *err)
{
	struct gt_window *window = &((struct resumed *)bytes)->window;

	if (window->at == window->end) {
		ssize_t got = window->source->read(window->source, into, size, err);

		bytes->damage = got ? NULL : window->source->damage;
		return got;
	}
	size = GT_MIN(size, gt_window_size(window));
	memcpy(into, window->at, size);
	window->at += size;
	return (ssize_t)size;
}

static void destroy_resumed(struct gt_bytes *bytes)
{
	struct resumed *stream = (struct resumed *)bytes;

	gt_window_finish(&stream->window);
	if (stream->from_utf16)
		iconv_close(stream->from_utf16);
	free(stream);
}

/* Takes the window over, and leaves it zeroed. */
static struct gt_bytes *resume(struct gt_window *window, iconv_t from_utf16)
{
	struct resumed *stream = calloc(1, sizeof(*stream));

	if (!stream) {
		gt_window_finish(window);
		return NULL;
	}
	stream->bytes.read = from_utf16 ? read_utf16 : read_as_it_is;
	stream->bytes.destroy = destroy_resumed;
	stream->from_utf16 = from_utf16;
	stream->window = *window;
	stream->window.label = NULL; /* The outer window names the file. */
	*window = (struct gt_window){0};
	return &stream->bytes;
}

static bool starts_with(const struct gt_window *window, const char *magic)
{
	return gt_starts_with(window->at, magic);
}

static bool is_zstd(const struct gt_window *window)
{
	/* pzstd and the seekable format begin with a skippable frame. */
	return starts_with(window, "\x28\xb5\x2f\xfd") ||
	       ((window->at[0] & 0xf0) == 0x50 && !strncmp(window->at + 1, "\x2a\x4d\x18", 3));
}

static int restart(struct gt_window *window, struct gt_bytes *source, const char *label,
		   struct gt_error *err)
{
	if (gt_window_init(window, source, label, err) < 0)
		return -1;
	return gt_window_fill(window, HEAD_SIZE, err);
}

int gt_window_init_decoded(struct gt_window *window, struct gt_bytes *source, const char *label,
			   bool *transformed, struct gt_error *err)
{
	int layers = 0;

	if (restart(window, source, label, err) < 0)
		return -1;
	for (; layers < MOST_COMPRESSIONS; layers++) {
		if (starts_with(window, "\x1f\x8b"))
			source = gt_bytes_gunzip(resume(window, NULL));
		else if (is_zstd(window))
			source = gt_bytes_unzstd(resume(window, NULL));
		else
			break;
		if (restart(window, source, label, err) < 0)
			return -1;
	}
	if (starts_with(window, "\xff\xfe") || starts_with(window, "\xfe\xff")) {
		iconv_t from_utf16 = iconv_open("UTF-8", "UTF-16");

		if ((intptr_t)from_utf16 == -1)
			return gt_fail(err, "%s: cannot convert UTF-16: %s; save it as UTF-8",
				       label, strerror(errno));
		layers++;
		if (restart(window, resume(window, from_utf16), label, err) < 0)
			return -1;
	}
	if (starts_with(window, BYTE_ORDER_MARK))
		window->at += 3;
	if (transformed)
		*transformed = layers;
	return 0;
}

int gt_file_read_decoded(const char *path, size_t limit, struct gt_buffer *out,
			 struct gt_error *err)
{
	struct gt_buffer stored = {0};
	struct gt_window in = {0};
	int status = gt_file_read(path, limit, &stored, err);

	if (status == 0)
		status = gt_window_init_decoded(
			&in, gt_bytes_of_memory(gt_buffer_string(&stored), stored.size), path, NULL,
			err);
	while (status == 0 && in.at < in.end) {
		gt_buffer_append(out, in.at, gt_window_size(&in));
		in.at = in.end;
		status = in.end_offset > limit
				 ? gt_fail(err, "%s: unpacks to more than the limit of %zu bytes",
					   path, limit)
				 : gt_window_fill(&in, 1, err);
	}
	if (status == 0 && in.source->damage)
		status = gt_fail(err, "%s: %s; copy it again", path, in.source->damage);
	gt_buffer_string(out);
	if (status == 0 && out->failed)
		status = gt_fail_memory(err);
	gt_window_finish(&in);
	gt_buffer_finish(&stored);
	return status;
}

int gt_typed_file_read(const char *path, size_t limit, struct gt_buffer *out, struct gt_error *err)
{
	if (gt_file_read_decoded(path, limit, out, err) < 0)
		return -1;
	struct gt_text rest = {out->data, out->size};

	for (out->size = 0; rest.size;) {
		size_t taken = 1;

		if (gt_span_starts(rest, NO_BREAK_SPACE)) {
			taken = strlen(NO_BREAK_SPACE);
			out->data[out->size++] = ' ';
		} else if (gt_span_starts(rest, ZERO_WIDTH_SPACE)) {
			taken = strlen(ZERO_WIDTH_SPACE);
		} else if (gt_span_starts(rest, BYTE_ORDER_MARK)) {
			taken = strlen(BYTE_ORDER_MARK);
		} else {
			out->data[out->size++] = *rest.bytes;
		}
		rest = gt_span_after(rest, taken);
	}
	return 0;
}
