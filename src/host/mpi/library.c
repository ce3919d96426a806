#include "host/mpi/library.h"

#include "base/file.h"
#include "base/text.h"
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
				       .cartesian = 1,
				       .graph = 2,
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
					    .cartesian = 2,
					    .graph = 1,
					    .status_source = 2};

static const struct gt_mpi_library standard = {.handle_size = sizeof(void *),
					       .world = 0x101,
					       .null_communicator = 0x100,
					       .byte_type = 0x247,
					       .in_place = 1,
					       .ignored_status = 0,
					       .any_source = -1,
					       .no_process = -3,
					       .cartesian = 211,
					       .graph = 212,
					       .is_standard = true,
					       .status_source = 0};

/* The drafts of the standard interface had other constants, and no such function. */
static bool has_first_standard_interface(void)
{
	int (*get_version)(int *, int *) = gt_symbol_anywhere("PMPI_Abi_get_version");
	int major = 0, minor;

	return get_version && get_version(&major, &minor) == 0 && major == 1;
}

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
	Dl_info library;
	int size;

	if (get_version)
		get_version(version, &size);
	/* A library may be built for the standard's binary interface instead of its own. */
	if (get_version && dladdr(get_version, &library) &&
	    gt_starts_with(gt_file_name(library.dli_fname), "libmpi_abi"))
		found = has_first_standard_interface() ? standard : found;
	else if (variable(GT_OPEN_MPI_WORLD))
		found = open_mpi();
	else if (has_binary_interface_of_mpich(version))
		found = mpich;
#define FIND(name, ...)                                                                            \
	found.name = found.handle_size ? gt_symbol_anywhere("PMPI_" #name) : NULL;                 \
	found.handle_size *= found.name != NULL;
	GT_MPI_QUERIES(FIND)
	found.Group_from_session_pset = gt_symbol_anywhere("PMPI_Group_from_session_pset");
	gt_mpi = found;
	version[strcspn(version, "\n,")] = '\0';
	gt_tape_writer_property(gt_process_tape(), "mpi_library", "%.200s", version);
	if (!found.handle_size)
		gt_process_note(GT_NOTE_WARNING,
				"MPI calls lack their peers and sizes: the library has the binary "
				"interface of neither Open MPI, MPICH nor MPI 5");
}
