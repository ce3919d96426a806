/* How `gputape control` reaches running processes. A request and its answers are the targets of
 * symbolic links in the run's folder: those change atomically, and are read without a descriptor.
 * Failures return -1 with errno set. */
#ifndef GT_TAPE_REQUESTS_H
#define GT_TAPE_REQUESTS_H

#include <stdbool.h>

/* "start" or "stop", and what tells it from earlier ones. Empty for none. */
struct gt_request {
	char text[64];
};

int gt_request_post(const char *folder, bool start, struct gt_request *posted);
struct gt_request gt_request_latest(const char *folder);
bool gt_request_starts(const struct gt_request *request);

/* `file` is a process's tape. */
int gt_request_answer(const char *file, const struct gt_request *request);
bool gt_request_answered(const char *file, const struct gt_request *request);

void gt_request_forget(const char *file);

/* Removes the links, once the run has ended. */
void gt_requests_clear(const char *folder);

#endif
