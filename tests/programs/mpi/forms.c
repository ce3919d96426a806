/* mpi_forms NAME: two ranks use MPI's less common forms of call, with sizes that the tests know. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static int rank, out[200], in[200];
static MPI_Status statuses[4];

#if MPI_VERSION >= 4
/* None of these touches the memory. */
static void huge_counts(void)
{
	MPI_Count count = (1LL << 32) + 3;
	char *memory = mmap(NULL, 2 * count, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MPI_Request request;

	MPI_Bcast_c(memory, count, MPI_BYTE, 0, MPI_COMM_SELF);
	MPI_Allgatherv_c(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, memory, &count, &(MPI_Aint){0},
			 MPI_BYTE, MPI_COMM_SELF);
	MPI_Send_init_c(memory, count, MPI_SHORT, !rank, 0, MPI_COMM_WORLD, &request);
	MPI_Request_free(&request);
	MPI_Irecv_c(memory, count, MPI_BYTE, !rank, 99, MPI_COMM_WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, statuses);
}

static void large(void)
{
	MPI_Count counts[] = {1, 2}, arriving[] = {rank + 1, rank + 1}, twos[] = {2, 2};
	MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE}, own[] = {types[rank], types[rank]};
	MPI_Aint places[] = {0, 64};
	MPI_Comm world = MPI_COMM_WORLD;
	MPI_Request request;

	huge_counts();
	MPI_Allreduce_c(out, in, 200, MPI_INT, MPI_SUM, world);
	MPI_Alltoallv_c(out, counts, places, MPI_INT, in, arriving, places, MPI_INT, world);
	MPI_Ialltoallw_c(out, twos, places, types, in, twos, places, own, world, &request);
	MPI_Wait(&request, statuses);
	MPI_Allgather_init_c(out, 5, MPI_INT, in, 5, MPI_INT, world, MPI_INFO_NULL, &request);
	MPI_Request_free(&request);
	MPI_Isendrecv_c(out, 2, MPI_INT, !rank, 3, in, 2, MPI_INT, !rank, 3, world, &request);
	MPI_Wait(&request, statuses);
	if (rank == 0) {
		MPI_Send_c(out, 6, MPI_INT, 1, 4, world);
		MPI_Psend_init(out, 4, 3, MPI_INT, 1, 5, world, MPI_INFO_NULL, &request);
		MPI_Start(&request);
		MPI_Pready_range(0, 3, request);
	} else {
		MPI_Recv_c(in, 200, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
		MPI_Precv_init(in, 4, 3, MPI_INT, 0, 5, world, MPI_INFO_NULL, &request);
		MPI_Start(&request);
	}
	MPI_Wait(&request, statuses);
	MPI_Request_free(&request);
}

static int session(void)
{
	MPI_Comm all, reversed;
	MPI_Session own;
	MPI_Group group;

	MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
	MPI_Group_from_session_pset(own, "mpi://WORLD", &group);
	MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
	MPI_Comm_rank(all, &rank);
	MPI_Comm_split(all, 0, -rank, &reversed);
	MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, all);
	if (rank == 0)
		MPI_Send(out, 3, MPI_INT, 0, 0, reversed);
	else
		MPI_Recv(in, 3, MPI_INT, 1, 0, reversed, MPI_STATUS_IGNORE);
	MPI_Comm_free(&reversed);
	MPI_Comm_free(&all);
	MPI_Group_free(&group);
	return MPI_Session_finalize(&own);
}
#else
int MPI_Send_c(void);
#endif

/* The last receive may get the handle of a send that was freed. */
static void persistent(void)
{
	MPI_Request requests[4];

	MPI_Recv_init(in, 2, MPI_INT, !rank, 0, MPI_COMM_WORLD, &requests[0]);
	MPI_Send_init(out, 2, MPI_INT, !rank, 0, MPI_COMM_WORLD, &requests[1]);
	MPI_Recv_init(in + 2, 5, MPI_INT, !rank, 1, MPI_COMM_WORLD, &requests[2]);
	MPI_Ssend_init(out, 5, MPI_INT, !rank, 1, MPI_COMM_WORLD, &requests[3]);
	MPI_Start(&requests[0]);
	MPI_Start(&requests[1]);
	MPI_Waitall(2, requests, statuses);
	for (int i = 0; i < 2; i++) {
		MPI_Startall(4, requests);
		MPI_Waitall(4, requests, statuses);
	}
	for (int i = 0; i < 4; i++)
		MPI_Request_free(&requests[i]);
	MPI_Recv_init(in, 2, MPI_INT, !rank, 9, MPI_COMM_WORLD, requests);
	MPI_Start(requests);
	MPI_Cancel(requests);
	MPI_Wait(requests, statuses);
	MPI_Request_free(requests);
}

/* The ranks first use the two copies in opposite orders. */
static void copies(void)
{
	MPI_Request requests[2];
	MPI_Comm copy[2];

	for (int i = 0; i < 2; i++) {
		MPI_Comm_idup(MPI_COMM_WORLD, &copy[i], requests);
		MPI_Wait(requests, statuses);
	}
	MPI_Ibarrier(copy[rank], &requests[0]);
	MPI_Ibarrier(copy[!rank], &requests[1]);
	MPI_Waitall(2, requests, statuses);
}

static void neighbours(void)
{
	int twos[] = {2, 2}, places[] = {0, 64}, one = 1, other = !rank;
	MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE}, own[] = {types[rank], types[rank]};
	MPI_Request request;
	MPI_Comm line, pair;

	MPI_Alltoallw(out, twos, places, types, in, twos, places, own, MPI_COMM_WORLD);
	MPI_Cart_create(MPI_COMM_WORLD, 1, twos, places, 0, &line);
	MPI_Neighbor_allgather(out, 3, MPI_INT, in, 3, MPI_INT, line);
	MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, line);
	MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &other, &one, 1, &other, &one,
				       MPI_INFO_NULL, 0, &pair);
	MPI_Ineighbor_alltoallv(out, &one, places, MPI_INT, in, &one, places, MPI_INT, pair,
				&request);
	MPI_Wait(&request, statuses);
}

static void windows_and_files(void)
{
	MPI_Request request;
	MPI_File file;
	MPI_Win window;
	int *memory;

	MPI_Win_allocate_shared(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
	MPI_Win_fence(0, window);
	MPI_Get_accumulate(NULL, 0, MPI_INT, in, 2, MPI_INT, !rank, 0, 2, MPI_INT, MPI_NO_OP,
			   window);
	MPI_Fetch_and_op(out, in + 2, MPI_INT, !rank, 8, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
	MPI_File_open(MPI_COMM_WORLD, "numbers", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
		      &file);
	MPI_File_iwrite_at(file, (MPI_Offset)rank * 28, out, 7, MPI_INT, &request);
	MPI_Wait(&request, statuses);
	MPI_File_read_at_all_begin(file, (MPI_Offset)rank * 28, in, 5, MPI_INT);
	MPI_File_read_at_all_end(file, in, statuses);
	MPI_File_close(&file);
}

#pragma weak MPI_Send_c

/* Prints whether this program finds the function, and whether a plugin that it loads now does. */
static void weak(const char *plugin)
{
	int (*has)(void) = (int (*)(void))dlsym(dlopen(plugin, RTLD_NOW), "has");

	printf("%d %d", MPI_Send_c != NULL, has());
}

int main(int argc, char **argv)
{
#if MPI_VERSION >= 4
	if (strcmp(argv[1], "session") == 0)
		return session();
#endif
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#if MPI_VERSION >= 4
	if (strcmp(argv[1], "large") == 0)
		large();
#endif
	if (strcmp(argv[1], "persistent") == 0)
		persistent();
	if (strcmp(argv[1], "weak") == 0)
		weak(argv[2]);
	if (strcmp(argv[1], "others") == 0) {
		copies();
		neighbours();
		windows_and_files();
	}
	return MPI_Finalize();
}
