#include "host/stacks/peek.h"

#include "base/error.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* A block lies in one page, so all of it can be read or none. */
static const char *block_at(struct gt_peek *peek, uintptr_t address)
{
	for (const struct gt_peek *held = peek; held; held = held->earlier)
		for (size_t i = 0; i < GT_MIN(held->count, GT_PEEK_BLOCKS); i++)
			if (held->addresses[i] == address)
				return held->blocks[i];
	size_t slot = peek->count % GT_PEEK_BLOCKS;
	struct iovec to = {peek->blocks[slot], GT_PEEK_BLOCK},
		     from = {(void *)address, GT_PEEK_BLOCK};
	int saved_errno = errno;
	/* By the thread's id, since the first thread may have ended. */
	bool is_read =
		syscall(SYS_process_vm_readv, gettid(), &to, 1, &from, 1, 0) == GT_PEEK_BLOCK;

	errno = saved_errno;
	if (!is_read)
		return NULL;
	peek->addresses[slot] = address;
	peek->count++;
	return peek->blocks[slot];
}

void gt_peek_safely(struct gt_peek *peek, uintptr_t address, void *out, size_t size)
{
	for (size_t done = 0, length; done < size; done += length) {
		size_t offset = (address + done) % GT_PEEK_BLOCK;
		const char *block = peek->failed ? NULL : block_at(peek, address + done - offset);

		if (!block) {
			peek->failed = true;
			memset(out, 0, size);
			return;
		}
		length = GT_MIN(size - done, GT_PEEK_BLOCK - offset);
		memcpy((char *)out + done, block + offset, length);
	}
}
