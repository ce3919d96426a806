#include "tape/relay.h"

#include "base/hash.h"
#include "tape/run_folder.h"

#include <inttypes.h>

#define LINE_LIMIT 1024

static struct sockaddr_un address_of(const char *key, const char *folder)
{
	char id[GT_SUPERVISOR_ID_SIZE + 1];

	snprintf(id, sizeof(id), "%.16s%016" PRIx64, key, gt_hash_string(folder));
	return gt_supervisor_address(id);
}

void gt_relay_open(struct gt_relay *relay, const char *folder)
{
	gt_supervisor_id_make(relay->key);
	struct sockaddr_un address = address_of(relay->key, folder);

	relay->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	(void)!bind(relay->fd, (struct sockaddr *)&address, sizeof(address));
}

void gt_relay_finish(struct gt_relay *relay, const char *folder)
{
	char message[GT_RELAY_KEY_SIZE + LINE_LIMIT];

	shutdown(relay->fd, SHUT_RD);
	for (ssize_t size; (size = recv(relay->fd, message, sizeof(message) - 1, 0)) > 0;) {
		char *rest = message + GT_RELAY_KEY_SIZE;

		message[size] = '\0';
		if (strncmp(message, relay->key, GT_RELAY_KEY_SIZE) != 0)
			continue;
		for (const char *name; (name = strsep(&rest, "=\n")) && rest;)
			gt_run_folder_add(folder, name, "%s", strsep(&rest, "\n"));
	}
	close(relay->fd);
}

bool gt_relay_send(const char *key, const char *folder, const char *line)
{
	struct sockaddr_un address = address_of(key, folder);
	struct iovec parts[] = {{(char *)key, strlen(key)}, {(char *)line, strlen(line)}};
	struct msghdr message = {&address, sizeof(address), .msg_iov = parts,
				 .msg_iovlen = GT_COUNT_OF(parts)};
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool sent = sendmsg(fd, &message, MSG_NOSIGNAL) > 0;

	close(fd);
	return sent;
}
