/* MPI's interposers. In the tape a call's arguments are facts about it, such as its peer and size:
 * its real arguments are handles, which mean nothing afterwards. */
#include "host/functions/lane.h"
#include "host/mpi/communicators.h"
#include "host/mpi/library.h"
#include "host/mpi/parameters.h"
#include "host/mpi/study.h"
#include "runtime/call.h"
#include "runtime/symbols.h"

/* MPI_ERR_OTHER in MPICH; any value but 0 is a failure. */
#define NO_LIBRARY 15

static const struct gt_enumerator special_values[] = {
	{GT_MPI_ANY, "any"}, {GT_MPI_NONE, "none"}, {GT_MPI_UNKNOWN, "unknown"}};
static const struct gt_enumeration numbers = {"MPI_number", special_values,
					      GT_COUNT_OF(special_values)};
static const struct gt_enumeration communicators = {GT_MPI_COMMUNICATORS, special_values,
						    GT_COUNT_OF(special_values)};
static const struct gt_enumeration statuses = {
	"MPI_error", (const struct gt_enumerator[]){{0, "MPI_SUCCESS"}}, 1};

/* clang-format off */
#define FACT(name) {name, GT_PARAM_INT, 0, &numbers}
#define COMMUNICATOR {"communicator", GT_PARAM_INT, 0, &communicators}

static const struct gt_param of_message[] = {
	COMMUNICATOR, FACT("bytes"), FACT("peer"), FACT("tag"), FACT("source"), FACT("received_bytes")};
static const struct gt_param of_rooted[] = {COMMUNICATOR, FACT("bytes"), FACT("root")};
static const struct gt_param of_access[] = {FACT("bytes"), FACT("target")};

/* Each kind of call: how it is studied, its facts and how many they are, and its traits. */
#define KIND_plain      plain,      NULL,       0, 0
#define KIND_polling    plain,      NULL,       0, GT_TRAIT_TRIVIAL
#define KIND_joining    joining,    NULL,       0, 0
#define KIND_among      among,      of_message, 1, 0
#define KIND_creating   creating,   of_message, 1, 0
#define KIND_freeing    freeing,    of_message, 1, 0
#define KIND_collective collective, of_message, 2, 0
#define KIND_rooted     rooted,     of_rooted,  3, 0
#define KIND_send       send,       of_message, 4, 0
#define KIND_receive    receive,    of_message, 4, 0
#define KIND_exchange   exchange,   of_message, 6, 0
#define KIND_sized      sized,      of_access,  1, 0
#define KIND_remote     remote,     of_access,  2, 0
/* clang-format on */

#define ONE GT_MPI_COUNT_ONE
#define EACH GT_MPI_COUNT_EACH
#define OWN GT_MPI_COUNT_OWN
#define SUM GT_MPI_COUNT_SUM
#define EXPAND(macro, ...) macro(__VA_ARGS__)

enum index {
#define GT_MPI_CALL(name, ...) INDEX_##name,
#include "host/mpi/calls.def"
#undef GT_MPI_CALL
	CALL_COUNT
};

static const struct description {
	gt_mpi_study_fn *study;
	const char *profiling_name;
	uint8_t parameter_count;
	struct gt_mpi_places places;
} descriptions[] = {
#define STUDY(study, ...) gt_mpi_study_##study
#define GT_MPI_CALL(name, count, kind, ...)                                                        \
	{EXPAND(STUDY, KIND_##kind), "PMPI_" #name, count, {__VA_ARGS__}},
#include "host/mpi/calls.def"
#undef GT_MPI_CALL
};

struct frame {
	struct gt_mpi_call call;
	gt_mpi_study_fn *study;
};

extern struct gt_api gt_mpi_api;
static struct gt_site sites[CALL_COUNT];
static void *_Atomic profiling_functions[CALL_COUNT];
static __thread bool is_inside __attribute__((tls_model("initial-exec")));

static uint64_t invoke(void *real, const uint64_t *args)
{
	struct frame *frame = (struct frame *)args;
	bool was_inside = is_inside;

	if (!frame->call.target)
		frame->call.target = real;
	is_inside = true;
	int status = gt_mpi.handle_size ? frame->study(&frame->call) : gt_mpi_proceed(&frame->call);

	is_inside = was_inside;
	return (uint64_t)status;
}

static const struct gt_function functions[] = {
#define ROW(name, study, params, count, traits)                                                    \
	{name, name, invoke,	 params, count, (traits) | GT_TRAIT_INERT, 0, GT_STATUS_RETURNED,  \
	 -1,   0,    &gt_mpi_api},
#define GT_MPI_CALL(name, count, kind, ...) EXPAND(ROW, "MPI_" #name, KIND_##kind)
#include "host/mpi/calls.def"
#undef GT_MPI_CALL
};

static __attribute__((noinline)) int call_in_profile(enum index index, struct frame *frame)
{
	static uint64_t names[CALL_COUNT];

	gt_function_enter_api(functions[index].name, &names[index], (uintptr_t)frame);
	int status = (int)gt_call(&functions[index], &sites[index], (uint64_t *)frame->call.facts);

	gt_function_leave((uintptr_t)frame);
	return status;
}

/* Fortran's bindings call the PMPI_ names, and so do other tools and the library itself from inside
 * a call that is being traced already. */
static int enter(enum index index, bool by_profiling_name, uint64_t *words)
{
	const struct description *description = &descriptions[index];
	struct frame frame;

	frame.study = description->study;
	frame.call.places = &description->places;
	frame.call.words = words;
	frame.call.parameter_count = description->parameter_count;
	frame.call.target = NULL;
	if (by_profiling_name) {
		if (!profiling_functions[index])
			profiling_functions[index] =
				gt_symbol_anywhere(description->profiling_name);
		frame.call.target = profiling_functions[index];
		if (!frame.call.target)
			return NO_LIBRARY;
		if (is_inside)
			return gt_mpi_proceed(&frame.call);
	}
	for (size_t i = 0; i < GT_MPI_FACT_LIMIT; i++)
		frame.call.facts[i] = GT_MPI_UNKNOWN;
	if (GT_UNLIKELY(gt_function_mode.profile))
		return call_in_profile(index, &frame);
	return (int)gt_call(&functions[index], &sites[index], (uint64_t *)frame.call.facts);
}

#define FORMAL(number) uint64_t a##number
#define ACTUAL(number) a##number
#define INTERPOSER(symbol, name, count, by_profiling_name)                                         \
	GT_EXPORT int symbol(GT_MPI_EACH_##count(FORMAL))                                          \
	{                                                                                          \
		uint64_t words[1 + ((count) <= GT_MPI_FEW_PARAMETERS ? GT_MPI_FEW_PARAMETERS       \
								     : GT_MPI_PARAMETER_LIMIT)] =  \
			{0, GT_MPI_EACH_##count(ACTUAL)};                                          \
                                                                                                   \
		return enter(INDEX_##name, by_profiling_name, words);                              \
	}
#define GT_MPI_CALL(name, count, ...)                                                              \
	INTERPOSER(MPI_##name, name, count, false) INTERPOSER(PMPI_##name, name, count, true)
#include "host/mpi/calls.def"
#undef GT_MPI_CALL

static void *const interposers[] = {
#define GT_MPI_CALL(name, ...) MPI_##name,
#include "host/mpi/calls.def"
#undef GT_MPI_CALL
};

static const struct gt_backend backend = {.start = gt_mpi_recognise,
					  .forget = gt_mpi_communicators_forget};

struct gt_api gt_mpi_api = {.name = "mpi",
			    .library = "",
			    .functions = functions,
			    .interposers = interposers,
			    .sites = sites,
			    .function_count = CALL_COUNT,
			    .statuses = &statuses,
			    .status_no_library = NO_LIBRARY,
			    .backend = &backend};
