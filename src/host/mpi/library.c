#include "host/mpi/library.h"

#include "runtime/process.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <string.h>

/* MPICH's limit, which is the larger. */
#define VERSION_LIMIT 8192

struct gt_mpi_library gt_mpi;

/* An executable may hold its own copy of a library's variable, which is then the one in use. */
static uint64_t variable(const char *name)
{
	void *address = gt_dlsym_real(RTLD_DEFAULT, name);

	return (uint64_t)(address ? address : gt_symbol_anywhere(name));
}

static struct gt_mpi_library open_mpi(void)
{
	return (struct gt_mpi_library){.handle_size = sizeof(void *),
				       .world = variable(GT_OPEN_MPI_WORLD),
				       .null_communicator = variable("ompi_mpi_comm_null"),
				       .byte_type = variable(GT_OPEN_MPI_BYTE),
				       .in_place = 1,
				       .ignored_status = 0,
				       .any_source = -1,
				       .no_process = -2,
				       .status_source = 0};
}

static const struct gt_mpi_library mpich = {.handle_size = sizeof(int),
					    .world = GT_MPICH_WORLD,
					    .null_communicator = 0x04000000,
					    .byte_type = GT_MPICH_BYTE,
					    .in_place = UINT64_MAX,
					    .ignored_status = 1,
					    .any_source = -2,
					    .no_process = -1,
					    .status_source = 2};

static bool has_binary_interface_of_mpich(const char *version)
{
	return strstr(version, "MPICH") || strstr(version, "MVAPICH") ||
	       strstr(version, "Intel(R) MPI");
}

void gt_mpi_recognise(void)
{
	static char version[VERSION_LIMIT + 1];
	int (*get_version)(char *, int *) = gt_symbol_anywhere("PMPI_Get_library_version");
	struct gt_mpi_library found = {0};
	/* Either may be built for the standard's binary interface instead of its own. */
	void *standard = gt_library_loaded("libmpi_abi");
	int size;

	if (get_version)
		get_version(version, &size);
	if (!standard && variable(GT_OPEN_MPI_WORLD))
		found = open_mpi();
	else if (!standard && has_binary_interface_of_mpich(version))
		found = mpich;
#define FIND(name, ...)                                                                            \
	found.name = found.handle_size ? gt_symbol_anywhere("PMPI_" #name) : NULL;                 \
	found.handle_size *= found.name != NULL;
	GT_MPI_QUERIES(FIND)
	gt_mpi = found;
	version[strcspn(version, "\n,")] = '\0';
	gt_tape_writer_property(gt_process_tape(), "mpi_library", "%.200s", version);
	if (!found.handle_size)
		gt_process_note(
			GT_NOTE_WARNING,
			"MPI calls lack their peers and sizes: the library has neither Open "
			"MPI's binary interface nor MPICH's");
}
