/* A process that cannot add its line to `run`, because it has changed its user or its root or the
 * disk is full, sends the line to the launcher, which adds it when the program has ended. Without
 * that the tape could not know that the process is missing. */
#ifndef GT_TAPE_RELAY_H
#define GT_TAPE_RELAY_H

#include "tape/supervisor_socket.h"

#include <stdbool.h>

#define GT_RELAY_KEY_SIZE GT_SUPERVISOR_ID_SIZE

struct gt_relay {
	int fd;
	char key[GT_RELAY_KEY_SIZE + 1]; /* Any user can reach the socket, but not know this. */
};

/* `folder` is the tape's. After a failure, nothing arrives. */
void gt_relay_open(struct gt_relay *relay, const char *folder);
/* Adds the lines that have come to `run`, and closes it. */
void gt_relay_finish(struct gt_relay *relay, const char *folder);

/* Never waits, and allocates nothing. Fails for another folder than the launcher's. */
bool gt_relay_send(const char *key, const char *folder, const char *line);

#endif
