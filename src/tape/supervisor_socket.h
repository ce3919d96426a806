/* When a program is killed, whoever started it learns so at the same moment as its supervisor, and
 * may open the tape before that has finished it. So each supervisor listens on a local socket,
 * which `run` names, and hangs up on a caller as soon as it has nothing left to write. */
#ifndef GT_TAPE_SUPERVISOR_SOCKET_H
#define GT_TAPE_SUPERVISOR_SOCKET_H

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define GT_SUPERVISOR_KEY "supervisor"
#define GT_SUPERVISOR_ID_SIZE 32
/* The program that a traced one becomes at its exit, to wait for the supervisor. */
#define GT_EXIT_PROGRAM "gputape-exit"

/* A random one. */
void gt_supervisor_id_make(char id[GT_SUPERVISOR_ID_SIZE + 1]);

/* Abstract, and with our prefix, so that a stranger's tape cannot name another socket. */
static inline struct sockaddr_un gt_supervisor_address(const char *id)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "gputape-supervisor-%.*s",
		 GT_SUPERVISOR_ID_SIZE, id);
	return address;
}

/* -1 when it has ended, or is on another machine. */
static inline int gt_supervisor_connect(const char *id, int flags)
{
	struct sockaddr_un address = gt_supervisor_address(id);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	close(fd);
	return -1;
}

/* Waits a few seconds at most for those of a tape's folder whose program has ended. */
void gt_supervisors_await(const char *folder);

#endif
