#include "analysis/team.h"

#include "analysis/report_parts.h"
#include "base/hash.h"
#include "base/job.h"
#include "base/mpi_abi.h"

#include <dlfcn.h>
#include <stdlib.h>

#define MESSAGE_SIZE (256u << 10)

struct gt_team {
	int rank, size, peer;
	uint64_t world, byte_type;
	int (*send)(const void *, int, uint64_t type, int peer, int tag, uint64_t comm);
	int (*receive)(void *, int, uint64_t type, int peer, int tag, uint64_t comm, int *status);
	int (*leave)(void);
	size_t used;
	char message[MESSAGE_SIZE]; /* Always sent whole. */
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

static bool join(struct gt_team *team)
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
static void flush(struct gt_team *team)
{
	team->send(team->message, MESSAGE_SIZE, team->byte_type, 0, 0, team->world);
	team->used = 0;
}

void gt_team_move(struct gt_team *team, void *bytes, size_t size)
{
	_Alignas(8) int status[GT_MPI_STATUS_INTS];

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

static int exchange(struct gt_team *team, struct gt_report *report, uint64_t own)
{
	uint64_t theirs = own;

	if (team->rank) {
		gt_team_move(team, &own, sizeof(own));
		if (gt_report_send(report, team) < 0)
			return -1;
		flush(team);
		return 0;
	}
	for (team->peer = 1; team->peer < team->size; team->peer++) {
		team->used = MESSAGE_SIZE;
		gt_team_move(team, &theirs, sizeof(theirs));
		if (theirs != own)
			return gt_fail(
				report->err,
				"ranks 0 and %d see different files; under mpirun, give every "
				"rank the same finished files, on a shared file system",
				team->peer);
		if (gt_report_receive(report, team) < 0)
			return -1;
	}
	return 0;
}

int gt_team_report(struct gt_report *report, const struct gt_inputs *inputs)
{
	static struct gt_team team;
	uint64_t files = fingerprint(report->source, inputs->paths, inputs->path_count);

	if (!join(&team)) {
		if (gt_job_rank() > 0)
			return 0;
		inputs->explain("the launcher's MPI library is not on the library path, so rank 0 "
				"works alone");
		return gt_report_make(report) < 0 ? -1 : 1;
	}
	if (gt_report_gather(report, (uint32_t)team.rank, (uint32_t)team.size) < 0 ||
	    exchange(&team, report, files) < 0)
		return -1;
	team.leave();
	return team.rank ? 0 : gt_report_conclude(report, true) < 0 ? -1 : 1;
}
