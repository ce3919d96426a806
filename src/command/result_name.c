#include "command/result_name.h"

#include "base/file.h"
#include "export/format.h"

#include <ctype.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS "0123456789"

const char *gt_result_extension(const char *path)
{
	const char *name = gt_file_name(path);

	return strrchr(name + strspn(name, "."), '.');
}

static bool is_standard_stream(int fd, const char *path)
{
	struct stat stream, file;

	return fstat(fd, &stream) == 0 && S_ISREG(stream.st_mode) && stat(path, &file) == 0 &&
	       stream.st_dev == file.st_dev && stream.st_ino == file.st_ino;
}

static bool is_input(const char *input, const char *output)
{
	if (strcmp(input, "-") == 0)
		return is_standard_stream(STDIN_FILENO, output);
	if (strcmp(output, "-") == 0)
		return is_standard_stream(STDOUT_FILENO, input);
	return gt_same_file(input, output);
}

/* As the files of a job's ranks do, of which "-o rank*.json" makes the first one the result. */
static bool differ_in_numbers_only(const char *a, const char *b)
{
	while (*a && *b) {
		if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
			a += strspn(a, DIGITS);
			b += strspn(b, DIGITS);
		} else if (*a++ != *b++) {
			return false;
		}
	}
	return *a == *b;
}

/* At any depth, and through links. */
static bool lies_in(const char *path, const char *folder)
{
	char copy[PATH_MAX], above[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	if (!realpath(path, above) && !realpath(dirname(copy), above))
		return false;
	for (char *slash; !gt_same_file(above, folder); *slash = '\0')
		if (!(slash = strrchr(above, '/')))
			return false;
	return true;
}

int gt_result_name_check(const char *path, const struct gt_words *inputs, bool force,
			 struct gt_error *err)
{
	struct stat existing;

	for (size_t i = 0; i < inputs->count; i++)
		if (is_input(inputs->items[i], path))
			return gt_fail(err,
				       "%s: is also an input; choose another name for the result",
				       path);
	if (strcmp(path, "-") == 0 || stat(path, &existing) < 0)
		return 0;
	if (S_ISDIR(existing.st_mode))
		return gt_fail(err, "%s: is a folder; choose another name for the result", path);
	if (force || !S_ISREG(existing.st_mode) || !existing.st_size)
		return 0;
	for (size_t i = 0; i < inputs->count; i++)
		if (differ_in_numbers_only(path, inputs->items[i]))
			return gt_fail(err,
				       "%s: exists, and is named like the input %s; put the "
				       "result's name after -o, or add --force to replace it",
				       path, inputs->items[i]);
	return gt_fail(err, "%s: already exists; add --force to replace it, or choose another name",
		       path);
}

int gt_result_name_check_trace(const char *path, const struct gt_words *inputs, bool force,
			       struct gt_error *err)
{
	for (size_t i = 0; i < inputs->count && strcmp(path, "-") != 0; i++)
		if (!gt_same_file(path, inputs->items[i]) && lies_in(path, inputs->items[i]))
			return gt_fail(err,
				       "%s: lies in a folder that is an input; write the result "
				       "outside it",
				       path);
	return gt_result_name_check(path, inputs, force, err);
}

int gt_result_name_check_tape(const char *path, const struct gt_words *inputs, bool force,
			      struct gt_error *err)
{
	struct stat existing;

	if (gt_result_name_check_trace(path, inputs, force, err) < 0)
		return -1;
	if (strcmp(path, "-") == 0 || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)))
		return gt_fail(err, "%s: is no plain file; choose another name", path);
	if (!gt_result_extension(path) ||
	    (gt_export_format_of_path(path) == &gt_export_format_tape &&
	     !gt_compression_of_path(path)))
		return 0;
	struct gt_buffer known = {0};

	gt_export_list_extensions(&known, &gt_export_format_tape);
	gt_error_set(err, "%s: the result is a tape, so its extension must be one of %s", path,
		     gt_buffer_string(&known));
	gt_buffer_finish(&known);
	return -1;
}
