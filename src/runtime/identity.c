#include "runtime/identity.h"

#include "base/file.h"
#include "base/job.h"
#include "runtime/manifest.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define TEXT_LIMIT 4096

/* The only part of the environment that a tape keeps. */
static const char *const kept_variables[] = {
	"CUDA_VISIBLE_DEVICES", "CUDA_MODULE_LOADING",	"CUDA_LAUNCH_BLOCKING",
	"HIP_VISIBLE_DEVICES",	"ROCR_VISIBLE_DEVICES", "POCL_DEVICES",
	"LOCAL_RANK",		"WORLD_SIZE",
};

/* The kernel ends words with NULs and lines with newlines; both become spaces. */
static void copy_kernel_text(struct gt_tape_writer *tape, const char *key, const char *path)
{
	struct gt_buffer text = {0};
	struct gt_error err;

	if (gt_file_read(path, SIZE_MAX / 2, &text, &err) == 0 && text.size) {
		for (size_t i = 0; i < text.size; i++)
			if (!text.data[i] || text.data[i] == '\n')
				text.data[i] = ' ';
		gt_tape_writer_property(tape, key, "%.*s", (int)GT_MIN(text.size - 1, TEXT_LIMIT),
					text.data);
	}
	gt_buffer_finish(&text);
}

void gt_identity_write(struct gt_tape_writer *tape, const char *host)
{
	gt_tape_writer_property(tape, "pid", "%d", getpid());
	gt_tape_writer_property(tape, "parent_pid", "%d", getppid());
	gt_tape_writer_property(tape, "name", "%s", program_invocation_short_name);
	copy_kernel_text(tape, "command", "/proc/self/cmdline");
	gt_tape_writer_property(tape, "host", "%s", host);
	copy_kernel_text(tape, "boot_id", "/proc/sys/kernel/random/boot_id");
	if (gt_job_rank() >= 0)
		gt_tape_writer_property(tape, "rank", "%d", gt_job_rank());
	if (gt_job_size() > 0)
		gt_tape_writer_property(tape, "ranks", "%d", gt_job_size());
	for (size_t i = 0; i < GT_COUNT_OF(kept_variables); i++) {
		const char *value = getenv(kept_variables[i]);

		if (value)
			gt_tape_writer_property(tape, kept_variables[i], "%.*s", TEXT_LIMIT, value);
	}
	gt_manifest_list_process(tape);
}
