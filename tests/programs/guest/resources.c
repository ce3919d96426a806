/* Programs that take descriptors and disk space from under the tracer. */
#include "guest.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define MANY 100000

static cl_platform_id platform;

static void limit(int resource, rlim_t value)
{
	struct rlimit limits;

	getrlimit(resource, &limits);
	limits.rlim_cur = value < limits.rlim_max ? value : limits.rlim_max;
	CHECK(setrlimit(resource, &limits) == 0);
}

/* The argument says what runs short: "size", "descriptors", or the disk that has this file. */
static void take_away(void)
{
	static char page[4096];

	if (!strcmp(argument, "size")) {
		limit(RLIMIT_FSIZE, 1);
	} else if (!strcmp(argument, "descriptors")) {
		limit(RLIMIT_NOFILE, 0);
	} else {
		int fd = open(argument, O_WRONLY | O_CREAT, 0600);

		while (write(fd, page, sizeof(page)) > 0)
			continue;
		CHECK(errno == ENOSPC && close(fd) == 0);
	}
}

static void give_back(void)
{
	limit(RLIMIT_FSIZE, RLIM_INFINITY);
	limit(RLIMIT_NOFILE, RLIM_INFINITY);
	unlink(argument);
	usleep(50000); /* Longer than the tracer waits between attempts. */
}

/* MANY ranges, and 1000 calls that are only counted. */
static void *work(void *unused)
{
	size_t size;

	for (int i = 0; i < 1000; i++) {
		ranges(MANY / 1000);
		CHECK(!clGetPlatformInfo(platform, CL_PLATFORM_NAME, 0, NULL, &size));
	}
	return unused;
}

/* Two events. The first loads the driver, which takes descriptors. */
static void begin_and_take_away(void)
{
	clGetPlatformIDs(1, &platform, NULL);
	ranges(1);
	take_away();
}

static void end(void)
{
	if (getenv("KILLED"))
		raise(SIGKILL);
}

static void *work_and_recover(void *unused)
{
	work(NULL);
	give_back();
	for (int i = 0; i < MANY; i++)
		gputape_mark("after");
	end();
	return unused;
}

static void midway(void)
{
	begin_and_take_away();
	work_and_recover(NULL);
}

static void new_thread(void)
{
	begin_and_take_away();
	in_thread(work_and_recover);
}

static void in_child(void *(*run)(void *))
{
	begin_and_take_away();
	if (!fork()) {
		run(NULL);
		exit(0);
	}
	wait(NULL);
}

static void new_process(void)
{
	in_child(work_and_recover);
}

static void process_for_good(void)
{
	in_child(work);
}

static void *work_and_end(void *unused)
{
	work(NULL);
	end();
	return unused;
}

static void for_good(void)
{
	begin_and_take_away();
	in_thread(work_and_end);
}

static int values[1 << 16];

static void fill(cl_command_queue queue, cl_mem buffer, size_t size, int count)
{
	for (; count--; values[0]++)
		CHECK(!clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, values, 0, NULL,
					    NULL));
}

static void upload_during_shortage(size_t size, int count)
{
	cl_device_id device;

	CHECK(!clGetPlatformIDs(1, &platform, NULL));
	CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
	cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);

	fill(queue, buffer, size, 10);
	take_away();
	fill(queue, buffer, size, count);
	give_back();
	fill(queue, buffer, size, 10);
	end();
}

/* Enough operations to overflow the pool. */
static void small_uploads(void)
{
	upload_during_shortage(sizeof(*values), 5000);
}

/* Its data bypasses the pool. */
static void large_upload(void)
{
	upload_during_shortage(sizeof(values), 1);
}

static void provoke_messages(void)
{
	clFlush(NULL);
	limit(RLIMIT_FSIZE, 4096);
	ranges(MANY);
}

static void data_as_stderr(void)
{
	ranges(1);
	close(STDERR_FILENO);
	CHECK(open("data", O_WRONLY | O_CREAT, 0600) == STDERR_FILENO);
	if (argument)
		execl("/proc/self/exe", "resources", "provoke_messages", NULL);
	provoke_messages();
}

static void no_room_at_all(void)
{
	ranges(1);
	limit(RLIMIT_FSIZE, 0);
	ranges(MANY);
}

static atomic_bool is_done;

static void *mark_some(void *unused)
{
	ranges(1000);
	return unused;
}

static void *start_threads(void *unused)
{
	for (int i = 0; i < 300; i++)
		in_thread(mark_some);
	is_done = true;
	return unused;
}

/* Each descriptor must get the lowest number, stay open, and have only what is written here. */
static void closes_all(void)
{
	pthread_t thread;
	struct stat status;

	close(open("data", O_WRONLY | O_CREAT, 0600));
	closefrom(0);
	pthread_create(&thread, NULL, start_threads, NULL);
	while (!is_done) {
		for (int fd = 0; fd < 8; fd++)
			CHECK(open("data", O_WRONLY) == fd);
		for (int fd = 0; fd < 8; fd++)
			CHECK(fstat(fd, &status) == 0 && status.st_size == 0);
		closefrom(0);
	}
	pthread_join(thread, NULL);
}

static atomic_int threads_running;

static void *call_for_ever(void *unused)
{
	for (threads_running++;;) {
		gputape_push("the longer of two names");
		clFlush(NULL);
		gputape_pop();
		gputape_push("short");
		clFinish(NULL);
		gputape_pop();
	}
	return unused;
}

static void leaves_threads(void)
{
	pthread_t thread;

	for (int i = 0; i < 2; i++)
		pthread_create(&thread, NULL, call_for_ever, NULL);
	while (threads_running < 2)
		usleep(1000);
	ranges(1000);
}

int main(int argc, char **argv)
{
	SCENE(midway);
	SCENE(new_thread);
	SCENE(new_process);
	SCENE(process_for_good);
	SCENE(for_good);
	SCENE(small_uploads);
	SCENE(large_upload);
	SCENE(provoke_messages);
	SCENE(data_as_stderr);
	SCENE(no_room_at_all);
	SCENE(closes_all);
	SCENE(leaves_threads);
	return 2;
}
