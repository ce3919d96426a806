#include "export/format.h"

#include <strings.h>

static const struct gt_export_format *const formats[] = {
#define GT_EXPORT_FORMAT(name) &gt_export_format_##name,
#include "export/formats.def"
#undef GT_EXPORT_FORMAT
};

static bool ends_with(const char *path, size_t length, const char *ending)
{
	size_t size = strlen(ending);

	return length >= size && strncasecmp(path + length - size, ending, size) == 0;
}

enum gt_compression gt_compression_of_path(const char *path)
{
	if (ends_with(path, strlen(path), ".gz"))
		return GT_COMPRESSION_GZIP;
	return ends_with(path, strlen(path), ".zst") ? GT_COMPRESSION_ZSTD : GT_COMPRESSION_NONE;
}

const struct gt_export_format *gt_export_format_named(const char *name)
{
	for (size_t i = 0; i < GT_COUNT_OF(formats); i++)
		if (strcasecmp(name, formats[i]->name) == 0)
			return formats[i];
	return NULL;
}

const struct gt_export_format *gt_export_format_of_path(const char *path)
{
	size_t length =
		gt_compression_of_path(path) ? (size_t)(strrchr(path, '.') - path) : strlen(path);

	for (size_t i = 0; i < GT_COUNT_OF(formats); i++)
		for (const char *const *ending = formats[i]->extensions; *ending; ending++)
			if (ends_with(path, length, *ending))
				return formats[i];
	return NULL;
}

void gt_export_list_formats(struct gt_buffer *out)
{
	for (size_t i = 0; i < GT_COUNT_OF(formats); i++)
		gt_buffer_printf(out, "%s%s", i ? ", " : "", formats[i]->name);
}

void gt_export_list_extensions(struct gt_buffer *out, const struct gt_export_format *only)
{
	for (size_t i = 0; i < GT_COUNT_OF(formats); i++)
		for (const char *const *ending = formats[i]->extensions; *ending; ending++)
			if (!only || only == formats[i])
				gt_buffer_printf(out, "%s%s", out->size ? ", " : "", *ending);
}

int gt_export_to_descriptor(gt_export_fn *write, struct gt_export export, int fd,
			    enum gt_compression compression, struct gt_error *err)
{
	struct gt_output output;

	export.output = &output;
	bool failed = gt_output_init(&output, fd, export.label, compression, err) < 0 ||
		      write(&export, err) < 0 || gt_output_complete(&output, err) < 0;

	gt_output_finish(&output);
	return failed ? -1 : 0;
}
