/* The formats that events can be written in. */
#ifndef GT_EXPORT_FORMAT_H
#define GT_EXPORT_FORMAT_H

#include "export/output.h"
#include "stream/source.h"

struct gt_export {
	struct gt_source *source;
	struct gt_output *output; /* For a format that streams. */
	const char *path;	  /* For one that seeks: an empty file. */
	const char *label;	  /* What messages call the result. */
	const void *subject;	  /* For a writer that needs more than the events. */
	bool crlf;
};

typedef int gt_export_fn(const struct gt_export *export, struct gt_error *err);

struct gt_export_format {
	const char *name;
	const char *const *extensions; /* With their dots. Ends with NULL. */
	bool seeks;		       /* So it can be neither piped nor compressed. */
	bool binary;
	bool has_lines; /* `crlf` applies. */
	/* What it leaves out or alters becomes a warning in the source's catalog. */
	gt_export_fn *write;
};

#define GT_EXPORT_FORMAT(name) extern const struct gt_export_format gt_export_format_##name;
#include "export/formats.def"
#undef GT_EXPORT_FORMAT

/* Runs `write` with an output on `fd`, which it borrows, and completes that. */
int gt_export_to_descriptor(gt_export_fn *write, struct gt_export export, int fd,
			    enum gt_compression compression, struct gt_error *err);

/* Each ignores letter case, and returns NULL when there is no such format. */
const struct gt_export_format *gt_export_format_named(const char *name);
const struct gt_export_format *gt_export_format_of_path(const char *path);

enum gt_compression gt_compression_of_path(const char *path);

/* ".pftrace, .json, ...": of one format, or with NULL of all. */
void gt_export_list_extensions(struct gt_buffer *out, const struct gt_export_format *only);
/* "perfetto, json, ...", for messages. */
void gt_export_list_formats(struct gt_buffer *out);

#endif
