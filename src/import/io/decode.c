/* Looks through the wrappings in which people save a file. */
#include "base/file.h"
#include "base/fuzzing.h"
#include "base/text.h"
#include "import/io/window.h"

#include <stdlib.h>

#define HEAD_SIZE GT_SIZE_OR_FUZZING(64 << 10, 1024)
/* Browsers and upload tools sometimes compress a compressed file. */
#define MOST_COMPRESSIONS 3

enum encoding {
	AS_IT_IS,
	UTF16_LITTLE,
	UTF16_BIG
};

/* A window whose first bytes have been looked at, as a stream again. */
struct resumed {
	struct gt_bytes bytes;
	struct gt_window window;
	enum encoding encoding;
	struct gt_buffer converted;
	size_t used;
};

static uint32_t take_unit(struct resumed *stream)
{
	const uint8_t *pair = (const uint8_t *)stream->window.at;

	stream->window.at += 2;
	return stream->encoding == UTF16_BIG ? pair[0] << 8 | pair[1] : pair[1] << 8 | pair[0];
}

static void convert_window(struct resumed *stream)
{
	struct gt_window *window = &stream->window;

	stream->converted.size = stream->used = 0;
	while (gt_window_size(window) >= (window->ended ? 2 : 4)) {
		uint32_t point = take_unit(stream);

		if (point >> 10 == 0xd800 >> 10 && gt_window_size(window) >= 2) {
			uint32_t low = take_unit(stream);

			if (low >> 10 == 0xdc00 >> 10)
				point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
			else
				window->at -= 2;
		}
		gt_text_code_point(&stream->converted, point);
	}
}

static ssize_t read_utf16(struct gt_bytes *bytes, char *into, size_t size, struct gt_error *err)
{
	struct resumed *stream = (struct resumed *)bytes;

	if (stream->used == stream->converted.size) {
		if (gt_window_fill(&stream->window, 4, err) < 0)
			return -1;
		convert_window(stream);
		if (stream->converted.failed)
			return gt_fail_memory(err);
	}
	size = GT_MIN(size, stream->converted.size - stream->used);
	if (size)
		memcpy(into, stream->converted.data + stream->used, size);
	else
		bytes->damage = stream->window.source->damage;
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
	gt_buffer_finish(&stream->converted);
	free(stream);
}

/* Takes the window over, and leaves it zeroed. */
static struct gt_bytes *resume(struct gt_window *window, enum encoding encoding)
{
	struct resumed *stream = calloc(1, sizeof(*stream));

	if (!stream) {
		gt_window_finish(window);
		return NULL;
	}
	stream->bytes.read = encoding == AS_IT_IS ? read_as_it_is : read_utf16;
	stream->bytes.destroy = destroy_resumed;
	stream->encoding = encoding;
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

static bool is_plain(char byte)
{
	return byte == '\n' || byte == '\r' || byte == '\t' || (byte >= ' ' && byte < 0x7f);
}

static enum encoding encoding_of(const struct gt_window *window)
{
	const char *at = window->at;

	if (starts_with(window, "\xff\xfe"))
		return UTF16_LITTLE;
	if (starts_with(window, "\xfe\xff"))
		return UTF16_BIG;

	bool little = true;
	bool big = true;

	for (int i = 0; i < 16; i += 2) {
		little &= is_plain(at[i]) && !at[i + 1];
		big &= !at[i] && is_plain(at[i + 1]);
	}
	return little ? UTF16_LITTLE : big ? UTF16_BIG : AS_IT_IS;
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
			source = gt_bytes_gunzip(resume(window, AS_IT_IS));
		else if (is_zstd(window))
			source = gt_bytes_unzstd(resume(window, AS_IT_IS));
		else
			break;
		if (restart(window, source, label, err) < 0)
			return -1;
	}

	enum encoding encoding = encoding_of(window);

	if (encoding != AS_IT_IS) {
		layers++;
		if (restart(window, resume(window, encoding), label, err) < 0)
			return -1;
	}
	if (starts_with(window, "\xef\xbb\xbf"))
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
