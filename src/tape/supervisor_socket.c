#include "tape/supervisor_socket.h"

#include "base/clock.h"
#include "tape/folder.h"
#include "tape/output.h"

#include <poll.h>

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

	gt_tape_folder_read_run(folder, &run);
	for (const char *at = gt_buffer_string(&run); (at = strstr(at, LINE));)
		await_hangup(at += strlen(LINE), deadline);
	gt_buffer_finish(&run);
}
