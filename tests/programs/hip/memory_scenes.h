// Memory that kernels reach though no argument shows it, and memory that comes and goes.
#pragma once

#include "support.h"

#include <signal.h>
#include <sys/mman.h>
#include <threads.h>

static const size_t MB = 1 << 20;

static float *managed(size_t size = BYTES)
{
	float *values;

	CHECK(hipMallocManaged(&values, size));
	return count_up(values);
}

static const float **new_table(size_t size = 2 * sizeof(float *))
{
	const float **table;

	CHECK(hipMalloc(&table, size));
	return table;
}

// The table's rows are `first` and `second`.
static void gather_twice(const float **table, float *first, float *second)
{
	float *sums = ramp();

	for (int round = 1; round <= 2; round++) {
		first[10] = 100 * round;
		second[10] = round;
		gather<<<GRID, BLOCK>>>(Rows{COUNT - 10, table, sums});
		expect_at_10(sums, 101 * round);
	}
}

static void gather_through_large_upload(float *first, float *second)
{
	static const float *content[9 * MB / sizeof(float *)];
	const float **table = new_table(sizeof(content));
	size_t place = 5 * MB / sizeof(float *);

	content[place] = first;
	content[place + 1] = second;
	CHECK(hipMemcpy(table, content, sizeof(content), hipMemcpyHostToDevice));
	gather_twice(table + place, first, second);
}

static void pointers_in_large_upload()
{
	float *both = pinned();

	gather_through_large_upload(pinned(), pinned());
	gather_through_large_upload(both + 1, both + 5);
}

static void lone_pointer_in_large_upload()
{
	gather_through_large_upload(pinned() + 1, managed());
}

static void kept_pointers()
{
	const float **table = new_table();
	float *first = pinned(), *second = pinned();

	keep<<<1, 1>>>(table, first);
	keep<<<1, 1>>>(table + 1, second);
	CHECK(hipDeviceSynchronize());
	gather_twice(table, first, second);
}

static void pointers_in_halves()
{
	const float **table = new_table();
	float *rows[] = {managed(), managed()};

	for (size_t at = 0; at < sizeof(rows); at += 4)
		CHECK(hipMemcpy(reinterpret_cast<char *>(table) + at,
				reinterpret_cast<char *>(rows) + at, 4, hipMemcpyHostToDevice));
	gather_twice(table, rows[0], rows[1]);
}

template <typename Result> static Result count_until_stopped(void *given)
{
	volatile float *values = static_cast<float *>(given);

	while (values[0] == 0) {
		values[20] = values[20] + 1;
		usleep(100);
	}
	values[10] = 7;
	return Result();
}

template <typename Start> static void run_beside_kernel(Start start)
{
	float *x = managed(), *y = ramp();
	volatile float *values = x;

	start(x);
	float before;

	do {
		before = values[20];
		spin<<<1, 1>>>(20000);
		CHECK(hipDeviceSynchronize());
	} while (values[20] < before + 10);
	values[0] = 1;
	while (values[10] != 7)
		usleep(100);
	saxpy<<<1, 16>>>(16, 1, x, y);
	expect_at_10(y, 17);
}

static void writer_beside_kernel()
{
	pthread_t writer;

	run_beside_kernel(
		[&](void *x) { pthread_create(&writer, NULL, count_until_stopped<void *>, x); });
	pthread_join(writer, NULL);
}

static void c11_writer_beside_kernel()
{
	thrd_t writer;

	run_beside_kernel([&](void *x) { thrd_create(&writer, count_until_stopped<int>, x); });
	thrd_join(writer, NULL);
}

// Libc makes the thread.
static void timer_beside_kernel()
{
	run_beside_kernel([](void *x) {
		sigevent event = {};
		itimerspec soon = {{0, 0}, {0, 1}};
		timer_t timer;

		event.sigev_notify = SIGEV_THREAD;
		event.sigev_value.sival_ptr = x;
		event.sigev_notify_function = [](sigval value) {
			count_until_stopped<int>(value.sival_ptr);
		};
		timer_create(CLOCK_MONOTONIC, &event, &timer);
		timer_settime(timer, 0, &soon, NULL);
	});
}

static void unmapped_while_registered()
{
	void *own = mmap(NULL, 64 * MB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	float *x, *y = ramp();

	CHECK(hipHostRegister(count_up(static_cast<float *>(own)), BYTES, hipHostRegisterMapped));
	CHECK(hipHostGetDevicePointer(reinterpret_cast<void **>(&x), own, 0));
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, y);
	CHECK(hipDeviceSynchronize());
	munmap(own, 64 * MB);
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, y, y);
	expect_at_10(y, 40);
}

// The host puts back what a kernel has changed, long after the recorder last read all results.
static void much_managed()
{
	const int count = 17 * MB / sizeof(float), far = count - COUNT;
	float *x = managed(17 * MB), *y = ramp();

	for (int i = 0; i < count; i++)
		x[i] = 1;
	for (int round = 0; round < 6; round++) {
		saxpy<<<count / BLOCK, BLOCK>>>(count, 1, x, x);
		CHECK(hipDeviceSynchronize());
		for (int i = far - 24; i < count; i++)
			x[i] = 1;
		saxpy<<<GRID, BLOCK>>>(COUNT, 1, x + far, y);
	}
	expect_at_10(y, 16);
}

// Two of 16 neighbouring pieces exist at a time.
static void sliding_mappings()
{
	const int properties[8] = {hipMemAllocationTypePinned, 0, hipMemLocationTypeDevice, 0};
	const hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0},
					 hipMemAccessFlagsProtReadWrite};
	hipMemGenericAllocationHandle_t handles[16];
	float *sums = ramp(), values[COUNT];
	char *all;

	CHECK(hipMemAddressReserve(reinterpret_cast<void **>(&all), 16 * MB, 0, nullptr, 0));
	for (int i = 0; i < 16; i++) {
		char *piece = all + i * MB;

		CHECK(hipMemCreate(&handles[i], MB,
				   reinterpret_cast<const hipMemAllocationProp *>(properties), 0));
		CHECK(hipMemMap(piece, MB, 0, handles[i], 0));
		CHECK(hipMemSetAccess(piece, MB, &access, 1));
		if (!i)
			continue;
		CHECK(hipMemcpy(piece, count_up(values), BYTES, hipMemcpyHostToDevice));
		saxpy<<<GRID, BLOCK>>>(COUNT, 1, reinterpret_cast<float *>(piece), sums);
		CHECK(hipDeviceSynchronize());
		CHECK(hipMemUnmap(piece - MB, MB));
		CHECK(hipMemRelease(handles[i - 1]));
	}
	expect_at_10(sums, 160);
}

// Launch 1 runs while the memory is not mapped.
static void mapped_again()
{
	const int properties[8] = {hipMemAllocationTypePinned, 0, hipMemLocationTypeDevice, 0};
	const hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0},
					 hipMemAccessFlagsProtReadWrite};
	hipMemGenericAllocationHandle_t handle;
	float *sums = ramp(), *kept, values[COUNT];

	CHECK(hipMemAddressReserve(reinterpret_cast<void **>(&kept), MB, 0, nullptr, 0));
	CHECK(hipMemCreate(&handle, MB, reinterpret_cast<const hipMemAllocationProp *>(properties),
			   0));
	for (int round = 0; round < 2; round++) {
		CHECK(hipMemMap(kept, MB, 0, handle, 0));
		CHECK(hipMemSetAccess(kept, MB, &access, 1));
		if (!round)
			CHECK(hipMemcpy(kept, count_up(values), BYTES, hipMemcpyHostToDevice));
		saxpy<<<GRID, BLOCK>>>(COUNT, 1, kept, sums);
		CHECK(hipDeviceSynchronize());
		CHECK(hipMemUnmap(kept, MB));
		saxpy<<<GRID, BLOCK>>>(COUNT, 1, sums, sums);
	}
	expect_at_10(sums, 100);
}

// The memory moves to another address. With `is_aliased` it is at both, and is written at the old.
static void move_mapping(bool is_aliased)
{
	const int properties[8] = {hipMemAllocationTypePinned, 0, hipMemLocationTypeDevice, 0};
	const hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0},
					 hipMemAccessFlagsProtReadWrite};
	hipMemGenericAllocationHandle_t handle;
	float *sums = ramp(), *places[2], values[COUNT];

	CHECK(hipMemCreate(&handle, MB, reinterpret_cast<const hipMemAllocationProp *>(properties),
			   0));
	for (float *&place : places) {
		CHECK(hipMemAddressReserve(reinterpret_cast<void **>(&place), MB, 0, nullptr, 0));
		CHECK(hipMemMap(place, MB, 0, handle, 0));
		CHECK(hipMemSetAccess(place, MB, &access, 1));
		if (&place == places + is_aliased)
			CHECK(hipMemcpy(*places, count_up(values), BYTES, hipMemcpyHostToDevice));
		if (&place == places && !is_aliased)
			CHECK(hipMemUnmap(place, MB));
	}
	saxpy<<<GRID, BLOCK>>>(COUNT, 2, places[1], sums);
	expect_at_10(sums, 30);
}

static void mapped_elsewhere()
{
	move_mapping(false);
}

static void mapped_twice()
{
	move_mapping(true);
}

// It needs HIP 7. The graph waits for what another stream writes, and writes over two numbers.
static void values_in_graph()
{
	struct Operation {
		int type;
		void *address;
		uint64_t value, flags, unused[2];
	};
	enum {
		WAIT_32 = 1,
		WRITE_32 = 2,
		WRITE_64 = 5
	};
	hipStream_t stream = new_stream(), other = new_stream();
	float *x = ramp(), *y = ramp(), *flag = ramp();
	Operation operations[] = {{WAIT_32, flag, 7, hipStreamWaitValueEq},
				  {WRITE_32, x + 9, 0x40000000},
				  {WRITE_64, x + 10, 0x4080000040400000}};
	struct {
		hipCtx_t context;
		unsigned count;
		Operation *operations;
		unsigned flags;
	} batch = {nullptr, 3, operations};
	hipGraphNode_t node;
	hipGraphExec_t runnable;
	hipGraph_t graph;

	CHECK(LOOK_UP(hipCtxGetCurrent, hipCtx_t *)(&batch.context));
	CHECK(hipGraphCreate(&graph, 0));
	CHECK(LOOK_UP(hipGraphAddBatchMemOpNode, hipGraphNode_t *, hipGraph_t, void *, size_t,
		      void *)(&node, graph, nullptr, 0, &batch));
	CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
	spin<<<1, 1, 0, other>>>(20000);
	saxpy<<<GRID, BLOCK, 0, other>>>(COUNT, 1, x, x);
	CHECK(hipStreamWriteValue32(other, flag, 7, 0));
	CHECK(hipGraphLaunch(runnable, stream));
	saxpy<<<GRID, BLOCK, 0, stream>>>(COUNT, 1, x, y);
	CHECK(hipStreamSynchronize(stream));
	expect_at_10(y, 13);
}
