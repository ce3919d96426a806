#include "base/job.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/number.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int gt_job_rank(void)
{
	/* Innermost launcher first: torchrun under srun sets both. */
	static const char *const names[] = {"RANK",	 "OMPI_COMM_WORLD_RANK", "PMI_RANK",
					    "PMIX_RANK", "MV2_COMM_WORLD_RANK",	 "SLURM_PROCID"};

	for (size_t i = 0; i < GT_COUNT_OF(names); i++) {
		const char *text = getenv(names[i]);
		uint64_t rank;

		if (text && gt_parse_uint(text, &rank) && rank <= INT32_MAX)
			return (int)rank;
	}
	return -1;
}

static bool add_variable(struct gt_buffer *out, const char *name)
{
	const char *value = getenv(name);

	if (!value || !*value || strcmp(value, "none") == 0)
		return false;
	gt_buffer_printf(out, "%s=%s;", name, value);
	return true;
}

static bool add_launcher(struct gt_buffer *out)
{
	bool found = add_variable(out, "GPUTAPE_JOB");
	char parent[32];
	struct stat status;

	if (found || gt_job_rank() < 0)
		return found;
	found |= add_variable(out, "PMIX_NAMESPACE");
	found |= add_variable(out, "OMPI_MCA_orte_precondition_transports");
	found |= add_variable(out, "TORCHELASTIC_RUN_ID");
	found |= add_variable(out, "SLURM_STEP_ID") && add_variable(out, "SLURM_JOB_ID");
	if (found || (!getenv("PMI_RANK") && !getenv("TORCHELASTIC_RUN_ID")))
		return found;
	/* These launchers name no job, but are the parent of every rank on the machine. */
	snprintf(parent, sizeof(parent), "/proc/%d", getppid());
	if (stat(parent, &status) == 0)
		gt_buffer_printf(out, "%s;%ld.%ld", parent, status.st_ctim.tv_sec,
				 status.st_ctim.tv_nsec);
	return true;
}

void gt_job_identity(struct gt_buffer *out)
{
	struct gt_buffer facts = {0};

	if (!add_launcher(&facts))
		gt_buffer_printf(&facts, "%d;%" PRId64, getpid(), gt_clock_read(CLOCK_REALTIME));
	gt_buffer_printf(out, "%016" PRIx64, gt_hash(gt_buffer_string(&facts), facts.size));
	gt_buffer_finish(&facts);
}
