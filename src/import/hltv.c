/* Intel Gaudi's .hltv: a zip or a gzipped tar. It has no public specification. The Chrome JSON
 * inside is read, and the raw device data beside it is not. */
#include "import/format.h"
#include "import/io/span.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <stdio.h>

#define TAR_MAGIC_OFFSET 257

/* Leaves the low bits of a scope to the files of a folder. */
#define MEMBER_SCOPE_SHIFT 17

/* libarchive calls these for a member packed with bzip2, and then says that it cannot read it.
 * Debian's libbz2.a cannot go into a shared library, as the SDK is. */
#define WITHOUT_BZIP2(name)                                                                        \
	int name(void)                                                                             \
	{                                                                                          \
		return -1;                                                                         \
	}
WITHOUT_BZIP2(BZ2_bzDecompressInit)
WITHOUT_BZIP2(BZ2_bzDecompress)
WITHOUT_BZIP2(BZ2_bzDecompressEnd)

struct hltv {
	struct gt_bytes member; /* The content of the one that is being read. */
	struct gt_text block;
	struct archive *archive;
	struct gt_import *import;
	uint32_t traces;
	uint64_t raw_members;
	bool input_failed;
	char damage[200];
};

static la_ssize_t read_input(struct archive *archive, void *context, const void **bytes)
{
	struct hltv *hltv = context;
	struct gt_window *in = hltv->import->in;

	(void)archive;
	hltv->input_failed = gt_window_fill(in, 1, hltv->import->err) < 0;
	*bytes = in->at;
	in->at = in->end;
	return hltv->input_failed ? -1 : in->end - (const char *)*bytes;
}

static const char *describe_damage(struct hltv *hltv)
{
	const char *cause = archive_error_string(hltv->archive);

	snprintf(hltv->damage, sizeof(hltv->damage), "the archive is cut off or damaged (%s)",
		 cause ? cause : "it ends early");
	return hltv->damage;
}

static ssize_t read_content(struct gt_bytes *bytes, char *into, size_t size, struct gt_error *err)
{
	struct hltv *hltv = (struct hltv *)bytes;
	la_int64_t offset;

	(void)err;
	/* archive_read_data would drop what comes just before the damage. */
	while (!hltv->block.size && !bytes->damage) {
		int status =
			archive_read_data_block(hltv->archive, (const void **)&hltv->block.bytes,
						&hltv->block.size, &offset);

		if (status < ARCHIVE_OK)
			bytes->damage = describe_damage(hltv);
		if (status == ARCHIVE_EOF || status < ARCHIVE_WARN || !hltv->block.bytes)
			hltv->block = gt_span("");
		if (status == ARCHIVE_EOF)
			break;
	}
	size = GT_MIN(size, hltv->block.size);
	memcpy(into, hltv->block.bytes, size);
	hltv->block = gt_span_after(hltv->block, size);
	return (ssize_t)size;
}

static bool is_trace(struct gt_text head)
{
	return gt_format_chrome.recognise(head) && gt_format_chrome.confirm(head);
}

static int read_member(struct hltv *hltv, const char *name)
{
	struct gt_import *outer = hltv->import;
	struct gt_window in;
	char label[512];

	snprintf(label, sizeof(label), "%s: %s", outer->label, name);
	hltv->raw_members += gt_span_ends(gt_span(name), ".bin");
	hltv->member = (struct gt_bytes){.read = read_content};
	hltv->block = gt_span("");

	int status = gt_window_init_decoded(&in, &hltv->member, label, NULL, outer->err);

	if (status == 0 && is_trace(gt_window_text(&in))) {
		struct gt_import import = {outer->catalog,
					   outer->file,
					   outer->scope + (++hltv->traces << MEMBER_SCOPE_SHIFT),
					   label,
					   outer->query,
					   outer->deliver,
					   outer->context,
					   outer->err,
					   .in = &in,
					   .from_gaudi = true,
					   .names_limit = outer->names_limit,
					   .delivered = outer->delivered,
					   .to_skip = outer->to_skip,
					   .facts.rank = -1};

		status = gt_import_finish(&import, gt_format_chrome.read(&import));
		outer->needs_details = import.needs_details;
		outer->delivered = import.delivered;
	} else if (hltv->member.damage) {
		gt_import_damage(hltv->import, "%.200s was not read: %s", name,
				 hltv->member.damage);
	}
	gt_window_finish(&in);
	return status;
}

static int end_import(const struct hltv *hltv)
{
	struct gt_import *import = hltv->import;

	if (!hltv->traces && *hltv->damage)
		return gt_fail(import->err,
			       "%s: %s; copy it again, or unpack it and name the trace",
			       import->label, hltv->damage);
	if (!hltv->traces && hltv->raw_members)
		return gt_fail(import->err,
			       "%s: it holds only raw Gaudi device data, which has no public "
			       "specification; convert it to JSON with Intel's own synprof_parser",
			       import->label);
	if (!hltv->traces)
		return gt_fail(import->err,
			       "%s: unknown format: it is an archive with no Chrome JSON inside; "
			       "unpack it "
			       "and name the trace",
			       import->label);
	if (hltv->raw_members)
		gt_import_warn(import,
			       "its raw device data (%" PRIu64
			       " .bin files) has no public specification "
			       "and was not read; only the Chrome JSON inside was",
			       hltv->raw_members);
	return 0;
}

static int read_archive(struct gt_import *import)
{
	struct hltv hltv = {.archive = archive_read_new(), .import = import};
	struct archive_entry *entry;
	int status = 0;

	if (!hltv.archive)
		return gt_fail_memory(import->err);
	archive_read_support_format_tar(hltv.archive);
	archive_read_support_format_zip_streamable(hltv.archive);
	int next = archive_read_open(hltv.archive, &hltv, NULL, read_input, NULL);

	/* A warning means that a name does not suit the locale. */
	while (status == 0 && (next == ARCHIVE_OK || next == ARCHIVE_WARN)) {
		next = archive_read_next_header(hltv.archive, &entry);
		if (next != ARCHIVE_OK && next != ARCHIVE_WARN)
			break;
		const char *name = archive_entry_pathname(entry);

		status = read_member(&hltv, name ? name : "a member");
	}
	if (status == 0 && next != ARCHIVE_EOF && !hltv.member.damage)
		gt_import_damage(import, "%s; nothing after that was read", describe_damage(&hltv));
	archive_read_free(hltv.archive);
	return status < 0 || hltv.input_failed ? -1 : end_import(&hltv);
}

static bool is_zip(struct gt_text head)
{
	return gt_span_starts(head, "PK\3\4");
}

static bool is_tar(struct gt_text head)
{
	return head.size > TAR_MAGIC_OFFSET &&
	       gt_span_starts(gt_span_after(head, TAR_MAGIC_OFFSET), "ustar");
}

const struct gt_format gt_format_hltv_zip = {"Gaudi HLTV (zip)", is_zip, .read = read_archive};
const struct gt_format gt_format_hltv_tar = {"Gaudi HLTV (tar)", is_tar, .read = read_archive};
