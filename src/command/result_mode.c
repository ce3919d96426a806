#include "command/result_mode.h"

#include "base/file.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>

#define ACCESS_LIST "system.posix_acl_access"
#define DEEPEST_FOLDER 8

struct limit {
	mode_t mode;
	gid_t group; /* The result's. */
};

/* With an access list, the mode does not say who is let in. */
static void narrow(struct limit *limit, const char *path, struct stat *status)
{
	if (stat(path, status) < 0 || getxattr(path, ACCESS_LIST, NULL, 0) > 0) {
		limit->mode = 0700;
		return;
	}
	mode_t others = S_ISDIR(status->st_mode) ? S_IXOTH : S_IROTH, group = others << 3;

	if (!(status->st_mode & group))
		limit->mode = 0700;
	else if (!(status->st_mode & others))
		limit->mode &= status->st_gid == limit->group ? 0770 : 0700;
}

static void narrow_by_content(struct limit *limit, const char *path, int depth)
{
	struct stat status;
	char inner[PATH_MAX];

	narrow(limit, path, &status);
	if (limit->mode == 0700 || !S_ISDIR(status.st_mode))
		return;
	DIR *folder = depth < DEEPEST_FOLDER ? opendir(path) : NULL;

	if (!folder) {
		limit->mode = 0700;
		return;
	}
	for (struct dirent *entry; limit->mode != 0700 && (entry = readdir(folder));) {
		snprintf(inner, sizeof(inner), "%s/%s", path, entry->d_name);
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			narrow_by_content(limit, inner, depth + 1);
	}
	closedir(folder);
}

/* The folders that hold the result too protect it as they do the input. */
static void narrow_by_folders_above(struct limit *limit, char *path, const char *result_folder)
{
	struct stat status;

	for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
		size_t size = (size_t)(slash - path);

		*slash = '\0';
		if (strncmp(path, result_folder, size) == 0 &&
		    (!result_folder[size] || result_folder[size] == '/'))
			return;
		narrow(limit, path, &status);
	}
}

mode_t gt_result_mode_limit(const struct gt_new_file *result, const struct gt_words *inputs)
{
	char path[PATH_MAX], folder[PATH_MAX];
	const char *name = gt_file_name(result->destination);
	struct stat status;

	snprintf(path, sizeof(path), "%.*s.", (int)(name - result->destination),
		 result->destination);
	if (fstat(result->fd, &status) < 0 || !realpath(path, folder))
		return 0700;
	struct limit limit = {0777, status.st_gid};

	for (size_t i = 0; i < inputs->count && limit.mode != 0700; i++) {
		const char *input = strcmp(inputs->items[i], "-") ? inputs->items[i] : "/dev/stdin";

		/* Nothing says where the bytes of a pipe came from. */
		if (!realpath(input, path) || stat(path, &status) < 0 ||
		    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
			return 0700;
		narrow_by_content(&limit, path, 0);
		narrow_by_folders_above(&limit, path, folder);
	}
	/* A list that the result inherits would let more in than its group. */
	return limit.mode == 0770 && fgetxattr(result->fd, ACCESS_LIST, NULL, 0) > 0 ? 0700
										     : limit.mode;
}
