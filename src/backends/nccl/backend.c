/* Adds to each transfer its size and a name for its communicator that every rank agrees on. */
#include "base/hash.h"
#include "base/map.h"
#include "nccl_api.h"
#include "runtime/process.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

/* What the map holds about a handle. */
enum fact {
	IDENTITY,
	CHILDREN,
	RANKS,
	RANK,
	NAME,
	FACTS
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_map facts;
/* Identities, by the place where a handle is yet to appear. */
static struct gt_map awaited;

static bool went_well(const struct gt_call *call)
{
	return call->status == ncclSuccess || call->status == ncclInProgress;
}

static uint64_t combine(uint64_t a, uint64_t b)
{
	return gt_hash((uint64_t[]){a, b}, 2 * sizeof(a));
}

/* Within a group, or from a communicator that does not block, a split gives its handle later. */
static void introduce(const ncclComm_t *place, uint64_t identity)
{
	if (!place)
		return;
	uintptr_t comm = (uintptr_t)__atomic_load_n(place, __ATOMIC_ACQUIRE);

	pthread_mutex_lock(&lock);
	gt_map_remove(&awaited, (uintptr_t)place, 0);
	if (!comm)
		gt_map_set(&awaited, (uintptr_t)place, 0, identity);
	for (enum fact fact = 0; comm && fact < FACTS; fact++)
		gt_map_set(&facts, comm, fact, fact == IDENTITY ? identity : 0);
	pthread_mutex_unlock(&lock);
}

/* The kernel reads the place, because the program may have freed it. */
static bool holds(uint64_t place, ncclComm_t comm)
{
	uintptr_t found = 0;

	return process_vm_readv(getpid(), &(struct iovec){&found, sizeof(found)}, 1,
				&(struct iovec){(void *)place, sizeof(found)}, 1, 0) > 0 &&
	       found == (uintptr_t)comm;
}

/* With the lock. 0 when it is not known. */
static uint64_t identity_of(ncclComm_t comm)
{
	uint64_t identity = gt_map_get(&facts, (uintptr_t)comm, IDENTITY);

	for (struct gt_map_entry *entry = NULL;
	     !identity && (entry = gt_map_next(&awaited, entry));) {
		if (holds(entry->key[0], comm)) {
			identity = entry->value;
			gt_map_set(&facts, (uintptr_t)comm, IDENTITY, identity);
			gt_map_remove(&awaited, entry->key[0], 0);
		}
	}
	return identity;
}

/* The ranks of a communicator are all given the same unique id. */
static void initialise(struct gt_call *call)
{
	struct ncclCommInitRank_args *args = GT_ARGS(ncclCommInitRank, call);

	gt_call_proceed(call);
	if (went_well(call))
		introduce(args->comm, gt_hash(args->commId, sizeof(ncclUniqueId)));
}

static void initialise_scalable(struct gt_call *call)
{
	struct ncclCommInitRankScalable_args *args = GT_ARGS(ncclCommInitRankScalable, call);

	gt_call_proceed(call);
	if (went_well(call) && args->nId > 0)
		introduce(args->comm, gt_hash(args->commIds, sizeof(ncclUniqueId)));
}

static void initialise_all(struct gt_call *call)
{
	struct ncclCommInitAll_args *args = GT_ARGS(ncclCommInitAll, call);

	gt_call_proceed(call);
	for (int i = 0; went_well(call) && i < args->ndev; i++)
		introduce(&args->comms[i], combine((uint64_t)getpid(), call->correlation));
}

/* Every rank splits a communicator in the same order. */
static void split(struct gt_call *call)
{
	struct ncclCommSplit_args *args = GT_ARGS(ncclCommSplit, call);

	gt_call_proceed(call);
	if (!went_well(call))
		return;
	pthread_mutex_lock(&lock);
	uint64_t parent = identity_of(args->comm);
	uint64_t *children = gt_map_put(&facts, (uintptr_t)args->comm, CHILDREN);
	uint64_t birth = children ? ++*children : 0;

	pthread_mutex_unlock(&lock);
	if (args->color != NCCL_SPLIT_NOCOLOR)
		introduce(args->newcomm, combine(parent, birth << 32 | (uint32_t)args->color));
}

static void shrink(struct gt_call *call)
{
	struct ncclCommShrink_args *args = GT_ARGS(ncclCommShrink, call);
	uint64_t excluded = 0;

	gt_call_proceed(call);
	if (!went_well(call))
		return;
	for (int i = 0; i < args->excludeRanksCount; i++)
		excluded += combine(0, (uint64_t)args->excludeRanksList[i]);
	pthread_mutex_lock(&lock);
	uint64_t parent = identity_of(args->comm);

	pthread_mutex_unlock(&lock);
	introduce(args->newcomm, combine(parent, excluded));
}

static void destroy(struct gt_call *call)
{
	pthread_mutex_lock(&lock);
	for (enum fact fact = 0; fact < FACTS; fact++)
		gt_map_remove(&facts, call->args[0], fact);
	pthread_mutex_unlock(&lock);
	gt_call_proceed(call);
}

/* Before its first transfer: one that does not block refuses questions while a call is under way.
 */
static void study(ncclComm_t comm)
{
	int ranks = 0, rank = 0;
	char name[32] = "unknown";

	if (GT_NCCL(ncclCommCount) && GT_NCCL(ncclCommUserRank) &&
	    (GT_NCCL(ncclCommCount)(comm, &ranks) != ncclSuccess ||
	     GT_NCCL(ncclCommUserRank)(comm, &rank) != ncclSuccess))
		return;
	uint64_t identity = identity_of(comm);

	if (identity)
		snprintf(name, sizeof(name), "%012" PRIx64, identity >> 16);
	gt_map_set(&facts, (uintptr_t)comm, RANKS, (uint64_t)ranks);
	gt_map_set(&facts, (uintptr_t)comm, RANK, (uint64_t)rank);
	gt_map_set(&facts, (uintptr_t)comm, NAME, gt_process_string(name));
}

/* Its index; 0 for a function that moves no data. The count comes just before it. */
static size_t type_parameter(const struct gt_function *function)
{
	for (size_t i = 0; i < function->param_count; i++)
		if (strcmp(function->params[i].name, "datatype") == 0)
			return i;
	return 0;
}

static void transfer(struct gt_call *call)
{
	static const uint8_t sizes[] = {
		[ncclInt8] = 1,	   [ncclUint8] = 1,    [ncclInt32] = 4,	     [ncclUint32] = 4,
		[ncclInt64] = 8,   [ncclUint64] = 8,   [ncclFloat16] = 2,    [ncclFloat32] = 4,
		[ncclFloat64] = 8, [ncclBfloat16] = 2, [ncclFloat8e4m3] = 1, [ncclFloat8e5m2] = 1};
	const uint64_t *type = &call->args[type_parameter(call->function)];
	uint64_t comm = call->args[call->function->param_count - 2];

	call->extras[0] = *type < sizeof(sizes) ? type[-1] * sizes[*type] : 0;
	pthread_mutex_lock(&lock);
	if (comm && !gt_map_get(&facts, comm, NAME))
		study((ncclComm_t)comm);
	call->extras[1] = gt_map_get(&facts, comm, NAME);
	call->extras[2] = gt_map_get(&facts, comm, RANK);
	call->extras[3] = gt_map_get(&facts, comm, RANKS);
	pthread_mutex_unlock(&lock);
	gt_call_proceed(call);
	if (!went_well(call))
		call->extras[1] = call->extras[2] = call->extras[3] = 0;
}

static const struct gt_extras *extras_of(const struct gt_function *function)
{
	static const struct gt_extras of_transfer = {
		transfer,
		{{"bytes", GT_ROLE_ARGUMENT, GT_FIELD_UINT, NULL},
		 {"communicator", GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL},
		 {"rank", GT_ROLE_ARGUMENT, GT_FIELD_INT, NULL},
		 {"ranks", GT_ROLE_ARGUMENT, GT_FIELD_INT, NULL}}};

	return type_parameter(function) ? &of_transfer : NULL;
}

static const struct gt_hook trace_hooks[] = {
	{"ncclCommInitRank", initialise},
	{"ncclCommInitRankConfig", initialise},
	{"ncclCommInitRankScalable", initialise_scalable},
	{"ncclCommInitAll", initialise_all},
	{"ncclCommSplit", split},
	{"ncclCommShrink", shrink},
	{"ncclCommDestroy", destroy},
	{"ncclCommAbort", destroy},
	{0},
};

static void forget(void)
{
	pthread_mutex_init(&lock, NULL);
	facts = awaited = (struct gt_map){0};
}

const struct gt_backend gt_nccl_backend = {
	.trace_hooks = trace_hooks, .extras = extras_of, .forget = forget};
