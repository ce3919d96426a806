#include "tape/supervisor_socket.h"

#include "base/clock.h"
#include "base/file.h"
#include "tape/output.h"

#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#define LINE "\n" GT_SUPERVISOR_KEY "="
#define WAIT_LIMIT_NS (10 * GT_NS_PER_S)

void gt_supervisor_id_make(char id[GT_SUPERVISOR_ID_SIZE + 1])
{
	struct gt_uuid uuid = gt_uuid_make();

	for (size_t i = 0; i < sizeof(uuid.bytes); i++)
		sprintf(id + 2 * i, "%02x", uuid.bytes[i]);
}

static void await_hangup(const char *id, int64_t deadline)
{
	struct pollfd supervisor = {gt_supervisor_connect(id, SOCK_NONBLOCK), POLLIN, 0};

	if (supervisor.fd < 0)
		return;
	shutdown(supervisor.fd, SHUT_WR);
	poll(&supervisor, 1, (int)GT_MAX((deadline - gt_clock_monotonic()) / GT_NS_PER_MS, 0));
	close(supervisor.fd);
}

void gt_supervisors_await(const char *folder)
{
	int64_t deadline = gt_clock_monotonic() + WAIT_LIMIT_NS;
	struct gt_buffer run = {0};
	char path[PATH_MAX + 8];
	struct stat status;

	snprintf(path, sizeof(path), "%s/" GT_TAPE_RUN_FILE, folder);
	if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
		gt_file_read(path, GT_RUN_FILE_LIMIT, &run, &(struct gt_error){""});
	for (const char *at = gt_buffer_string(&run); (at = strstr(at, LINE));)
		await_hangup(at += strlen(LINE), deadline);
	gt_buffer_finish(&run);
}
