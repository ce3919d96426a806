/* The states of a job's ranks. The input is changes to those of a sound job that hangs: a rank, an
 * offset of two bytes, and a value. */
#include "analysis/status/job.h"
#include "base/file.h"
#include "tape/format.h"

#include <limits.h>
#include <stdlib.h>

#define RANKS 3

static void make_sound(struct gt_rank_state *state, int rank)
{
	*state = (struct gt_rank_state){
		.header = {.rank = rank,
			   .ranks = RANKS,
			   .serial = 2,
			   .seen_serial = 2,
			   .quiet_ns = INT64_C(1) << 40,
			   .stack_serial = 2,
			   .stack_size = 12,
			   .communicators = 3,
			   .host = "host"},
		.names = {"", "MPI_Allreduce", "ncclSend"},
		.operations = {[1] = {1, 1, 1, 8, -1, 1, 1, GT_RANK_EVEN_COLLECTIVE,
				      GT_RANK_CALLING},
			       [2] = {2, 1, 2, 8, (rank + 1) % RANKS, 2, 2, GT_RANK_SEND,
				      GT_RANK_QUEUED}},
		.links = {{1, 0, (rank + 1) % RANKS, 2}},
		.communicators = {[1] = {1, 1, 0, rank, RANKS, .name = "world"},
				  [2] = {2, 0, 0, rank, RANKS, .is_on_gpu = true}},
		.stack = "a.py:1 in f\n"};
	memcpy(state->header.magic, GT_RANK_STATE_MAGIC, sizeof(state->header.magic));
}

static void save(const char *folder, int rank, const char *suffix, const void *bytes, size_t size)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/%d.gtape%s", folder, rank, suffix);
	FILE *file = fopen(path, "w");

	if (!file || fwrite(bytes, 1, size, file) != size || fclose(file))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct gt_rank_state states[RANKS];
	FILE *out = fopen("/dev/null", "w");
	struct gt_document document;
	char folder[PATH_MAX];
	struct gt_error err;
	struct gt_job job;

	if (!out || gt_temp_folder_make(folder, &err) < 0)
		abort();
	for (int rank = 0; rank < RANKS; rank++)
		make_sound(&states[rank], rank);
	for (; size >= 4; data += 4, size -= 4)
		((uint8_t *)&states[data[0] % RANKS])[data[1] | data[2] << 8] = data[3];
	for (int rank = 0; rank < RANKS; rank++) {
		save(folder, rank, "", "", 0);
		save(folder, rank, GT_STATE_SUFFIX, &states[rank], sizeof(*states));
	}
	if (gt_job_examine(&job, folder, 0, false, &err) < 0)
		abort();
	gt_job_describe(&job, &document);
	gt_write_json(out, &document, &err);
	gt_write_text(out, &document, (struct gt_text_style){0}, &err);
	gt_job_write_prometheus(out, &job, folder, &err);
	gt_document_finish(&document);
	gt_job_finish(&job);
	gt_temp_folder_remove(folder);
	fclose(out);
	return 0;
}
