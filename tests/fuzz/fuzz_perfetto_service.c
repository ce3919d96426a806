/* All that Perfetto's service says to a producer, from the other end of a pair of sockets. */
#include "compat/hosttrace/perfetto_service.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define SHARED_SIZE (32 << 10)
#define LONGEST_INPUT 16384 /* It must fit in the socket's buffer. */

static void say_with_memory(int socket, const uint8_t *data, size_t size)
{
	int memory = memfd_create("shared", MFD_CLOEXEC);
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(memory))] = {0};
	struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	struct cmsghdr *passed = CMSG_FIRSTHDR(&message);

	*passed = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(memory)),
				   .cmsg_level = SOL_SOCKET,
				   .cmsg_type = SCM_RIGHTS};
	memcpy(CMSG_DATA(passed), &memory, sizeof(memory));
	if (ftruncate(memory, SHARED_SIZE) < 0 || sendmsg(socket, &message, 0) != (ssize_t)size ||
	    shutdown(socket, SHUT_WR) < 0)
		abort();
	close(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char packet[9000];
	static const size_t sizes[] = {1, 4060, 0, sizeof(packet), 200};
	struct gt_error err;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		abort();
	say_with_memory(ends[0], data, GT_MIN(size, LONGEST_INPUT));
	struct gt_perfetto_service *service = gt_perfetto_service_join_over(ends[1], "pair", &err);
	int status = service ? 0 : -1;

	for (size_t i = 0; status == 0 && i < GT_COUNT_OF(sizes); i++)
		status = gt_perfetto_service_write(service, (struct gt_text){packet, sizes[i]},
						   &err);
	if (status == 0)
		status = gt_perfetto_service_flush(service, &err);
	if (getenv("VERBOSE"))
		puts(status ? err.message : "sent");
	gt_perfetto_service_leave(service);
	close(ends[0]);
	return 0;
}
