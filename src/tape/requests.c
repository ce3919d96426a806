#include "tape/requests.h"

#include "base/clock.h"
#include "base/text.h"
#include "tape/folder.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define REQUEST "/run.gtape-request"
#define ANSWER "-answer"

struct link {
	char path[PATH_MAX + 32];
};

static const char *name_link(struct link *link, const char *stem, const char *suffix)
{
	snprintf(link->path, sizeof(link->path), "%s%s", stem, suffix);
	return link->path;
}

static int write_link(const char *stem, const char *suffix, const struct gt_request *request)
{
	struct link link, draft;

	snprintf(draft.path, sizeof(draft.path), "%s%s-%d", stem, suffix, getpid());
	unlink(draft.path);
	if (symlink(request->text, draft.path) < 0)
		return -1;
	return rename(draft.path, name_link(&link, stem, suffix));
}

static struct gt_request read_link(const char *stem, const char *suffix)
{
	struct gt_request request = {""};
	char path[strlen(stem) + strlen(suffix) + 1]; /* A signal handler's stack may be small. */

	stpcpy(stpcpy(path, stem), suffix);
	if (readlink(path, request.text, sizeof(request.text) - 1) < 0)
		*request.text = '\0';
	return request;
}

int gt_request_post(const char *folder, bool start, struct gt_request *posted)
{
	snprintf(posted->text, sizeof(posted->text), "%s %" PRId64, start ? "start" : "stop",
		 gt_clock_read(CLOCK_REALTIME));
	return write_link(folder, REQUEST, posted);
}

struct gt_request gt_request_latest(const char *folder)
{
	return read_link(folder, REQUEST);
}

bool gt_request_starts(const struct gt_request *request)
{
	return gt_starts_with(request->text, "start");
}

int gt_request_answer(const char *file, const struct gt_request *request)
{
	return write_link(file, ANSWER, request);
}

bool gt_request_answered(const char *file, const struct gt_request *request)
{
	struct gt_request answer = read_link(file, ANSWER);

	return strcmp(answer.text, request->text) == 0;
}

void gt_request_forget(const char *file)
{
	unlink(name_link(&(struct link){""}, file, ANSWER));
}

void gt_requests_clear(const char *folder)
{
	struct gt_tape_folder listing;
	struct link link;

	if (unlink(name_link(&link, folder, REQUEST)) < 0)
		return;
	if (gt_tape_folder_list(folder, &listing, &(struct gt_error){""}) == 0)
		for (size_t i = 0; i < listing.files.count; i++)
			gt_request_forget(listing.files.items[i]);
	gt_tape_folder_finish(&listing);
}
