#include "cli/traces/team.h"

#include "analysis/report_parts.h"
#include "base/hash.h"
#include "base/job.h"
#include "base/progress.h"
#include "command/command.h"
#include "host/mpi/library.h"

#include <dlfcn.h>
#include <stdlib.h>

#define MESSAGE_SIZE (256u << 10)

struct team {
	struct gt_pipe pipe;
	int rank, size, peer;
	uint64_t world, byte_type;
	int (*send)(const void *, int, uint64_t type, int peer, int tag, uint64_t comm);
	int (*receive)(void *, int, uint64_t type, int peer, int tag, uint64_t comm, int *status);
	int (*leave)(void);
	size_t used;
	char message[MESSAGE_SIZE]; /* Always sent whole. */
};

struct share {
	struct gt_source source;
	struct gt_source *whole;
	const struct team *team;
};

static bool is_open_mpi(void)
{
	return getenv("OMPI_COMM_WORLD_RANK");
}

/* A script's ranks may each want a report of their own, or only one of them any. */
bool gt_team_exists(void)
{
	return (is_open_mpi() || getenv("PMI_RANK")) && gt_job_size() > 1 && gt_job_started_this();
}

static void *load_library(void)
{
	static const char *const of_open_mpi[] = {"libmpi.so.40", NULL};
	static const char *const of_mpich[] = {"libmpich.so.12", "libmpi.so.12", NULL};
	void *library = NULL;

	for (const char *const *name = is_open_mpi() ? of_open_mpi : of_mpich; *name && !library;
	     name++)
		library = dlopen(*name, RTLD_LAZY | RTLD_GLOBAL);
	return library;
}

static bool join(struct team *team)
{
	void *library = load_library();
	int (*start)(int *, char ***) = library ? dlsym(library, "MPI_Init") : NULL;

	if (!start || start(NULL, NULL) != 0)
		return false;
	int (*rank_in)(uint64_t, int *) = dlsym(library, "MPI_Comm_rank");
	int (*size_of)(uint64_t, int *) = dlsym(library, "MPI_Comm_size");

	team->world = is_open_mpi() ? (uint64_t)dlsym(library, GT_OPEN_MPI_WORLD) : GT_MPICH_WORLD;
	team->byte_type =
		is_open_mpi() ? (uint64_t)dlsym(library, GT_OPEN_MPI_BYTE) : GT_MPICH_BYTE;
	team->send = dlsym(library, "MPI_Send");
	team->receive = dlsym(library, "MPI_Recv");
	team->leave = dlsym(library, "MPI_Finalize");
	rank_in(team->world, &team->rank);
	size_of(team->world, &team->size);
	/* A library that is not the launcher's makes each copy a job of its own. */
	if (team->size != gt_job_size())
		team->leave();
	return team->size == gt_job_size();
}

/* An error in MPI ends the job, so its calls' results say nothing. */
static void flush(struct team *team)
{
	team->send(team->message, MESSAGE_SIZE, team->byte_type, 0, 0, team->world);
	team->used = 0;
}

static int move(struct gt_pipe *pipe, void *bytes, size_t size, struct gt_error *err)
{
	struct team *team = (struct team *)pipe;
	_Alignas(8) int status[GT_MPI_STATUS_INTS];

	(void)err;
	for (size_t done = 0, piece; done < size; done += piece, team->used += piece) {
		if (team->used == MESSAGE_SIZE && team->rank)
			flush(team);
		if (team->used == MESSAGE_SIZE) {
			team->receive(team->message, MESSAGE_SIZE, team->byte_type, team->peer, 0,
				      team->world, status);
			team->used = 0;
		}
		piece = GT_MIN(size - done, MESSAGE_SIZE - team->used);
		if (team->rank)
			memcpy(team->message + team->used, (char *)bytes + done, piece);
		else
			memcpy((char *)bytes + done, team->message + team->used, piece);
	}
	return 0;
}

static int read_share(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		      void *context, struct gt_error *err)
{
	struct share *share = (struct share *)source;
	struct gt_query narrowed = *query;

	narrowed.part = (uint32_t)share->team->rank;
	narrowed.parts = (uint32_t)share->team->size;
	return gt_source_read(share->whole, &narrowed, deliver, context, err);
}

/* Members that differ in any of this would not divide the work alike. */
static uint64_t fingerprint(const struct gt_source *source, char *const *paths, size_t count)
{
	uint64_t facts[] = {gt_hash(GPUTAPE_VERSION, sizeof(GPUTAPE_VERSION)),
			    source->catalog->processes.count};

	for (size_t i = 0; i < count; i++)
		facts[0] = facts[0] * 31 + gt_hash(paths[i], strlen(paths[i]));
	return gt_hash(facts, sizeof(facts));
}

static int exchange(struct team *team, struct gt_report *report, uint64_t own, struct gt_error *err)
{
	uint64_t theirs = own;

	if (team->rank) {
		move(&team->pipe, &own, sizeof(own), err);
		if (gt_report_send(report, &team->pipe, err) < 0)
			return -1;
		flush(team);
		return 0;
	}
	for (team->peer = 1; team->peer < team->size; team->peer++) {
		team->used = MESSAGE_SIZE;
		move(&team->pipe, &theirs, sizeof(theirs), err);
		if (theirs != own)
			return gt_fail(
				err,
				"ranks 0 and %d see different files; under mpirun, give every "
				"rank the same finished files, on a shared file system",
				team->peer);
		if (gt_report_absorb(report, &team->pipe, err) < 0)
			return -1;
	}
	return 0;
}

static int work_together(struct team *team, struct gt_report *report, struct gt_source *source,
			 uint64_t files, struct gt_error *err)
{
	struct share share = {{source->catalog, read_share, NULL}, source, team};
	int status = gt_report_gather(report, &share.source, GT_REPORT_EXPLAINED, err);

	report->source = source;
	report->gpu_time.source = source;
	gt_progress_end();
	if (status < 0 || exchange(team, report, files, err) < 0)
		return -1;
	team->leave();
	return team->rank ? 0 : gt_report_conclude(report, err) < 0 ? -1 : 1;
}

int gt_team_report(struct gt_report *report, struct gt_source *source, char *const *paths,
		   size_t path_count, struct gt_error *err)
{
	static struct team team = {.pipe.move = move};

	if (join(&team))
		return work_together(&team, report, source, fingerprint(source, paths, path_count),
				     err);
	if (gt_job_rank() > 0)
		return 0;
	gt_cli_note("the launcher's MPI library is not on the library path, so rank 0 works alone");
	return gt_report_make(report, source, GT_REPORT_EXPLAINED, err) < 0 ? -1 : 1;
}
