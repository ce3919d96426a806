/* Intel Gaudi's .hltv: a zip or a gzipped tar. It has no public specification. The Chrome JSON
 * inside is read, and the raw device data beside it is not. */
#include "base/file.h"
#include "import/format.h"
#include "import/io/span.h"

#include <inttypes.h>
#include <stdio.h>

#define TAR_BLOCK 512
#define TAR_NAME_SIZE 100
#define TAR_SIZE_FIELD 124
#define TAR_SIZE_DIGITS 12
#define TAR_TYPE 156
#define TAR_MAGIC 257

#define ZIP_LOCAL_SIZE 30
#define ZIP_ENTRY_SIZE 46
#define ZIP_END_SIZE 22
#define ZIP64_LOCATOR_SIZE 20
#define ZIP64_END_SIZE 56
#define ZIP_LONGEST_COMMENT 65535
#define ZIP_STORED 0
#define ZIP_DEFLATED 8
#define ZIP_ENCRYPTED 1
#define ZIP64_FIELD 1

/* Leaves the low bits of a scope to the files of a folder. */
#define MEMBER_SCOPE_SHIFT 17

struct archive {
	struct gt_import *import;
	uint32_t traces;
	uint64_t raw_members;
	uint64_t bytes_claimed;
};

static bool is_trace(struct gt_text head)
{
	return gt_format_chrome.recognise(head) && gt_format_chrome.confirm(head);
}

/* Owns `content`. */
static int read_member(struct archive *archive, struct gt_text name, struct gt_bytes *content)
{
	const struct gt_import *outer = archive->import;
	struct gt_window in;
	char label[512];

	snprintf(label, sizeof(label), "%s: %.*s", outer->label, (int)name.size, name.bytes);
	archive->raw_members += gt_span_ends(name, ".bin");

	int status = gt_window_init_decoded(&in, content, label, NULL, outer->err);

	if (status == 0 && is_trace(gt_window_text(&in))) {
		struct gt_import import = {outer->catalog,
					   outer->file,
					   outer->scope + (++archive->traces << MEMBER_SCOPE_SHIFT),
					   label,
					   outer->query,
					   outer->deliver,
					   outer->context,
					   outer->err,
					   .in = &in,
					   .from_gaudi = true,
					   .names_limit = outer->names_limit,
					   .facts.rank = -1};

		status = gt_import_finish(&import, gt_format_chrome.read(&import));
	}
	gt_window_finish(&in);
	return status;
}

static int conclude(const struct archive *archive)
{
	struct gt_import *import = archive->import;

	if (!archive->traces && archive->raw_members)
		return gt_fail(import->err,
			       "%s: it holds only raw Gaudi device data, which has no public "
			       "specification; convert it to JSON with Intel's own synprof_parser",
			       import->label);
	if (!archive->traces)
		return gt_fail(import->err,
			       "%s: unknown format: it is an archive with no Chrome JSON inside; "
			       "unpack it "
			       "and name the trace",
			       import->label);
	if (archive->raw_members)
		gt_import_warn(import,
			       "its raw device data (%" PRIu64
			       " .bin files) has no public specification "
			       "and was not read; only the Chrome JSON inside was",
			       archive->raw_members);
	return 0;
}

/* Octal, or past 8 GiB big-endian binary. */
static uint64_t tar_size(const char *field)
{
	bool binary = field[0] & 0x80;
	uint64_t size = 0;

	for (int i = binary; i < TAR_SIZE_DIGITS; i++)
		if (binary)
			size = size << 8 | (uint8_t)field[i];
		else if (field[i] >= '0' && field[i] <= '7')
			size = size * 8 + (uint64_t)(field[i] - '0');
	return GT_MIN(size, INT64_MAX);
}

static bool is_tar(struct gt_text head)
{
	return head.size >= TAR_BLOCK && gt_span_starts(gt_span_after(head, TAR_MAGIC), "ustar");
}

static int read_tar(struct gt_import *import)
{
	struct archive archive = {.import = import};
	struct gt_window *in = import->in;

	while (gt_window_fill(in, TAR_BLOCK, import->err) == 0) {
		if (gt_window_size(in) < TAR_BLOCK)
			gt_import_cut_off(import);
		else if (in->at[0] && !is_tar(gt_window_text(in)))
			gt_import_damage(import,
					 "offset %" PRIu64
					 ": the archive is damaged; nothing after that was read",
					 gt_window_offset(in, in->at));
		if (!is_tar(gt_window_text(in)))
			return conclude(&archive);

		char name[TAR_NAME_SIZE + 1] = "";
		uint64_t size = tar_size(in->at + TAR_SIZE_FIELD);
		bool is_file = in->at[TAR_TYPE] == '0' || !in->at[TAR_TYPE];

		memcpy(name, in->at, TAR_NAME_SIZE);
		in->at += TAR_BLOCK;

		uint64_t next = gt_window_offset(in, in->at) +
				(size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;

		if (is_file && read_member(&archive, gt_span(name), gt_window_part(in, size)) < 0)
			return -1;
		if (gt_window_skip(in, next - gt_window_offset(in, in->at), import->err) < 0)
			return -1;
	}
	return -1;
}

static uint64_t little_endian(const char *bytes, int size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | (uint8_t)bytes[size];
	return value;
}

static bool read_at(const struct gt_import *import, uint64_t offset, char *into, size_t size)
{
	return offset < import->stored.size &&
	       gt_pread_all(import->stored.fd, into, size, offset) == (ssize_t)size;
}

/* The offset of the list of members, or -1. */
static int64_t find_directory(const struct gt_import *import)
{
	char tail[ZIP64_LOCATOR_SIZE + ZIP_END_SIZE + ZIP_LONGEST_COMMENT];
	char end64[ZIP64_END_SIZE];
	size_t size = GT_MIN(sizeof(tail), import->stored.size);

	if (!read_at(import, import->stored.size - size, tail, size))
		return -1;
	for (ptrdiff_t i = (ptrdiff_t)size - ZIP_END_SIZE; i >= ZIP64_LOCATOR_SIZE; i--) {
		const char *locator = tail + i - ZIP64_LOCATOR_SIZE;

		if (memcmp(tail + i, "PK\5\6", 4) != 0)
			continue;
		if (memcmp(locator, "PK\6\7", 4) != 0)
			return (int64_t)little_endian(tail + i + 16, 4);
		if (read_at(import, little_endian(locator + 8, 8), end64, sizeof(end64)))
			return (int64_t)little_endian(end64 + 48, 8);
	}
	return -1;
}

/* A size or offset that needs more than 32 bits is among the entry's extra fields. */
static void widen(struct gt_text extra, uint64_t values[3])
{
	while (extra.size >= 4) {
		size_t size = GT_MIN(little_endian(extra.bytes + 2, 2), extra.size - 4);
		size_t used = 0;

		for (int i = 0; i < 3 && little_endian(extra.bytes, 2) == ZIP64_FIELD; i++) {
			if (values[i] == UINT32_MAX && used + 8 <= size) {
				values[i] = little_endian(extra.bytes + 4 + used, 8);
				used += 8;
			}
		}
		extra = gt_span_after(extra, 4 + size);
	}
}

static int read_zip_entry(struct archive *archive, const char *entry, struct gt_text name,
			  struct gt_text extra)
{
	enum {
		UNPACKED,
		PACKED,
		OFFSET
	};
	struct gt_import *import = archive->import;
	uint64_t values[] = {little_endian(entry + 24, 4), little_endian(entry + 20, 4),
			     little_endian(entry + 42, 4)};
	uint64_t method = little_endian(entry + 10, 2);
	char local[ZIP_LOCAL_SIZE];

	widen(extra, values);
	/* Members that overlap could make a small file take for ever. */
	archive->bytes_claimed += GT_MIN(values[PACKED], import->stored.size);
	if (archive->bytes_claimed > import->stored.size ||
	    !read_at(import, values[OFFSET], local, sizeof(local)))
		return gt_fail(import->err, "%s: its list of members is damaged; copy it again",
			       import->label);
	if (entry[8] & ZIP_ENCRYPTED || (method != ZIP_STORED && method != ZIP_DEFLATED)) {
		gt_import_damage(import,
				 "%.*s is encrypted or packed in a way that is not read; unpack it "
				 "with unzip",
				 (int)GT_MIN(name.size, 200), name.bytes);
		return 0;
	}

	uint64_t first = values[OFFSET] + ZIP_LOCAL_SIZE + little_endian(local + 26, 2) +
			 little_endian(local + 28, 2);
	struct gt_bytes *content = gt_bytes_of_file(
		(struct gt_file_part){import->stored.fd, first, values[PACKED], import->label});

	if (method == ZIP_DEFLATED)
		content = gt_bytes_inflate(content);
	return read_member(archive, name,
			   gt_bytes_check_crc(content, (uint32_t)little_endian(entry + 16, 4)));
}

/* A signature or one of the two closing records follows the last entry. */
static int end_zip_directory(struct archive *archive, const struct gt_window *list)
{
	struct gt_text rest = gt_window_text(list);

	if (gt_span_starts(rest, "PK\5") || gt_span_starts(rest, "PK\6\6"))
		return conclude(archive);
	return gt_fail(archive->import->err, "%s: its list of members is damaged; copy it again",
		       archive->import->label);
}

static int read_zip_directory(struct archive *archive, struct gt_window *list)
{
	struct gt_error *err = archive->import->err;

	while (gt_window_fill(list, ZIP_ENTRY_SIZE, err) == 0) {
		if (!gt_span_starts(gt_window_text(list), "PK\1\2"))
			return end_zip_directory(archive, list);

		size_t name_size = little_endian(list->at + 28, 2);
		size_t extra_size = little_endian(list->at + 30, 2);
		size_t size =
			ZIP_ENTRY_SIZE + name_size + extra_size + little_endian(list->at + 32, 2);

		if (gt_window_fill(list, size, err) < 0)
			return -1;
		if (gt_window_size(list) < size)
			return end_zip_directory(archive, list);

		struct gt_text name = {list->at + ZIP_ENTRY_SIZE, name_size};

		if (read_zip_entry(archive, list->at, name,
				   (struct gt_text){name.bytes + name_size, extra_size}) < 0)
			return -1;
		list->at += size;
	}
	return -1;
}

static int read_zip(struct gt_import *import)
{
	struct archive archive = {.import = import};
	struct gt_file_part rest = {import->stored.fd, (uint64_t)find_directory(import),
				    import->stored.size, NULL};
	struct gt_window list;

	if (rest.offset >= rest.size)
		return gt_fail(import->err,
			       "%s: the zip archive is cut off, and its list of members is lost; "
			       "copy it again, or salvage it with 'zip -FF'",
			       import->label);

	int status = gt_window_init(&list, gt_bytes_of_file(rest), import->label, import->err);

	status = status < 0 ? -1 : read_zip_directory(&archive, &list);
	gt_window_finish(&list);
	return status;
}

static bool is_zip(struct gt_text head)
{
	return gt_span_starts(head, "PK\3\4");
}

const struct gt_format gt_format_hltv_zip = {"Gaudi HLTV (zip)", is_zip, .seeks = true,
					     .read = read_zip};
const struct gt_format gt_format_hltv_tar = {"Gaudi HLTV (tar)", is_tar, .read = read_tar};
