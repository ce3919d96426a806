// hip_scenes SCENE...: runs each scene, and prints its name and a digest of what it read back.
#include "graph_scenes.h"
#include "memory_scenes.h"
#include "rank_scenes.h"
#include "rule_scenes.h"
#include "tensor_scenes.h"
#include "texture_scenes.h"

extern "C" void **__hipRegisterFatBinary(const void *);
extern "C" void __hipRegisterFunction(void **, const void *, const char *, const char *, int,
				      void *, void *, void *, void *, int *);

static void basic()
{
	float *x = ramp(), *y = ramp();

	for (int i = 0; i < 3; i++)
		saxpy<<<GRID, BLOCK, 64>>>(COUNT, 2, x, y);
	expect_at_10(y, 70);
	CHECK(hipFree(x));
	CHECK(hipFree(y));
}

static void only_kernels()
{
	for (int i = 0; i < 3; i++)
		spin<<<1, 1>>>(1);
	CHECK(hipDeviceSynchronize());
}

static void pointers()
{
	const float *rows[] = {ramp(), ramp() + 5}, *returned[2], **table;
	float *sums = ramp();

	CHECK(hipMalloc(&table, sizeof(rows)));
	CHECK(hipMemcpy(table, rows, sizeof(rows), hipMemcpyDefault));
	gather<<<GRID, BLOCK>>>(Rows{COUNT - 5, table, sums});
	expect_at_10(sums, 25);
	CHECK(hipMemcpy(returned, table, sizeof(rows), hipMemcpyDeviceToHost));
	expect(returned[1] == rows[1], true);
}

static void copies()
{
	float *x = ramp(), *y = ramp(), values[COUNT];
	size_t pitch = 256;
	void *box;

	CHECK(hipMemset(y, 0, 400));
	CHECK(hipMemsetD32(y + 200, 0x3f800000, 7));
	CHECK(hipMemcpy(y + 10, x + 3, 8, hipMemcpyDefault));
	expect_at_10(y, 3);
	CHECK(hipMemcpyHtoD(y + 1, count_up(values), 400));
	CHECK(hipMemcpyDtoH(values, y, BYTES));
	expect(values[10], 9);
	CHECK(hipMalloc(&box, 10 * pitch));
	CHECK(hipMemset2D(box, pitch, 0, 40, 10));
	CHECK(hipMemcpy2D(box, pitch, count_up(values), 80, 32, 9, hipMemcpyHostToDevice));
	CHECK(hipMemcpy2D(y, 40, box, pitch, 40, 10, hipMemcpyDeviceToDevice));
	expect_at_10(y, 20);
	CHECK(hipMemcpy2D(values, 44, box, pitch, 40, 10, hipMemcpyDefault));
	expect(values[12], 21);
	CHECK(hipMemcpy2DAsync(values, 44, box, pitch, 36, 9, hipMemcpyDeviceToHost, 0));
	CHECK(hipDeviceSynchronize());

	hipMemcpy3DParms cube = {};

	cube.srcPtr = make_hipPitchedPtr(x, 40, 40, 10);
	cube.srcPos = make_hipPos(4, 1, 1);
	cube.dstPtr = make_hipPitchedPtr(values, 8, 8, 2);
	cube.extent = make_hipExtent(8, 2, 2);
	cube.kind = hipMemcpyDeviceToHost;
	CHECK(hipMemcpy3D(&cube));
	expect(values[7], 222);
	note(values, BYTES);
}

static void symbols()
{
	float *x = ramp(), two = 2, *place;
	int count;

	add_bias<<<GRID, BLOCK>>>(x, COUNT);
	CHECK(hipMemcpyToSymbol(HIP_SYMBOL(bias), &two, sizeof(two)));
	add_bias<<<GRID, BLOCK>>>(x, COUNT);
	CHECK(hipGetSymbolAddress(reinterpret_cast<void **>(&place), HIP_SYMBOL(bias)));
	saxpy<<<1, 1>>>(1, 1, place, x + 10);
	expect_at_10(x, 14.5);
	CHECK(hipMemcpyFromSymbol(&count, HIP_SYMBOL(uses), sizeof(count)));
	expect(count, 2);
}

static void streams()
{
	hipStream_t first = new_stream(), second = new_stream();
	hipEvent_t ready = new_event();
	float *x = ramp(), *y = ramp(), *staged = pinned(), *result = pinned();

	staged[10] = 100;
	spin<<<1, 1, 0, first>>>(20000);
	CHECK(hipMemcpyAsync(x, staged, BYTES, hipMemcpyHostToDevice, first));
	CHECK(hipEventRecord(ready, first));
	CHECK(hipStreamWaitEvent(second, ready, 0));
	saxpy<<<GRID, BLOCK, 0, second>>>(COUNT, 1, x, y);
	CHECK(hipMemcpyAsync(result, y, BYTES, hipMemcpyDeviceToHost, second));
	CHECK(hipStreamSynchronize(second));
	expect(result[10], 110);
	note(result, BYTES);
	result[10] = 0;
	CHECK(hipEventDestroy(ready));
	CHECK(hipStreamDestroy(first));
	CHECK(hipStreamDestroy(second));
	CHECK(hipHostFree(staged));
}

static void host_memory()
{
	static float own[COUNT];
	float *x = pinned(), *y, *shared = managed();

	CHECK(hipHostRegister(count_up(own), BYTES, hipHostRegisterMapped));
	CHECK(hipHostGetDevicePointer(reinterpret_cast<void **>(&y), own, 0));
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, y);
	CHECK(hipDeviceSynchronize());
	x[10] = 5;
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, y);
	saxpy<<<GRID, BLOCK>>>(COUNT, 2, y, shared);
	CHECK(hipDeviceSynchronize());
	expect(own[10], 25);
	expect_at_10(shared, 60);
	CHECK(hipHostUnregister(own));
	CHECK(hipFree(shared));
}

static void write_seven(hipStream_t, hipError_t, void *values)
{
	static_cast<float *>(values)[10] = 7;
}

static void callbacks()
{
	hipStream_t stream = new_stream();
	float *x = ramp(), *staged = pinned();

	spin<<<1, 1, 0, stream>>>(5000);
	CHECK(hipStreamAddCallback(stream, write_seven, staged, 0));
	CHECK(hipMemcpyAsync(x, staged, BYTES, hipMemcpyHostToDevice, stream));
	CHECK(hipStreamSynchronize(stream));
	expect_at_10(x, 7);
}

static void pool()
{
	hipStream_t stream = new_stream();
	float *x = ramp(), *y;

	for (int round = 1; round <= 2; round++) {
		CHECK(hipMallocAsync(reinterpret_cast<void **>(&y), BYTES, stream));
		CHECK(hipMemsetAsync(y, 0, BYTES, stream));
		saxpy<<<GRID, BLOCK, 0, stream>>>(COUNT, round, x, y);
		CHECK(hipStreamSynchronize(stream));
		expect_at_10(y, 10 * round);
		CHECK(hipFreeAsync(y, stream));
	}
}

static void modules()
{
	hipModule_t module;
	hipFunction_t advance;
	struct {
		float *values;
		int count;
	} packed = {ramp(), COUNT};
	size_t size = sizeof(packed);
	void *params[] = {&packed.values, &packed.count}, *step;
	void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE,
			 &size, HIP_LAUNCH_PARAM_END};

	CHECK(hipModuleLoad(&module, getenv("MODULE")));
	CHECK(hipModuleGetFunction(&advance, module, "advance"));
	CHECK(hipModuleLaunchKernel(advance, GRID, 1, 1, BLOCK, 1, 1, 0, 0, params, nullptr));
	CHECK(hipModuleLaunchKernel(advance, GRID, 1, 1, BLOCK, 1, 1, 0, 0, nullptr, extra));
	CHECK(hipExtModuleLaunchKernel(advance, COUNT, 1, 1, BLOCK, 1, 1, 0, 0, params, nullptr));
	expect_at_10(packed.values, 13);
	size_t step_size;

	CHECK(hipModuleGetGlobal(&step, &step_size, module, "step"));
	CHECK(hipMemcpyDtoD(step, packed.values + 1, step_size));
	CHECK(hipModuleLaunchKernel(advance, GRID, 1, 1, BLOCK, 1, 1, 0, 0, params, nullptr));
	expect_at_10(packed.values, 17);
	CHECK(hipModuleUnload(module));
}

static void module_in_memory()
{
	static char image[1 << 16];
	FILE *file = fopen(getenv("MODULE"), "rb");
	hipModule_t module;
	hipFunction_t advance;
	float *x = ramp();
	int count = COUNT;
	void *params[] = {&x, &count};

	expect(file && fread(image, 1, sizeof(image), file) > 0, true);
	CHECK(hipModuleLoadData(&module, image));
	CHECK(hipModuleGetFunction(&advance, module, "advance"));
	CHECK(hipModuleLaunchKernel(advance, GRID, 1, 1, BLOCK, 1, 1, 0, 0, params, nullptr));
	expect_at_10(x, 11);
}

static void other_launches()
{
	hipStream_t first = new_stream(), second = new_stream();
	hipEvent_t began = new_event(), ended = new_event();
	float *x = ramp(), *flag = ramp(), factor = 1;
	int count = COUNT;
	void *kernel = reinterpret_cast<void *>(saxpy), *params[] = {&count, &factor, &x, &x};

	CHECK(hipExtLaunchKernel(kernel, GRID, BLOCK, params, 0, first, began, ended, 0));
	CHECK(hipStreamWaitEvent(second, ended, 0));
	saxpy<<<GRID, BLOCK, 0, second>>>(COUNT, 2, x, x);
	CHECK(hipStreamWriteValue32(second, flag + 10, 0x40400000, 0));
	CHECK(hipStreamSynchronize(second));
	expect_at_10(x, 60);
	expect_at_10(flag, 3);
}

// Two fat binaries, MODULE and OTHER_MODULE, whose kernels have one name. HIP loads both before
// either is launched: when asked about them or, with IN_GRAPH, when they become nodes.
static void same_names()
{
	static char stubs[2];
	alignas(4096) static char images[2][1 << 16];
	static struct {
		unsigned magic, version;
		const void *image, *unused;
	} wrappers[2];
	float *x = ramp();
	int count = COUNT;
	void *params[] = {&x, &count};
	hipGraph_t graph;

	CHECK(hipGraphCreate(&graph, 0));
	for (int i = 0; i < 2; i++) {
		FILE *file = fopen(getenv(i ? "OTHER_MODULE" : "MODULE"), "rb");
		hipKernelNodeParams launch = {BLOCK, nullptr, &stubs[i], GRID, params, 0};
		hipFuncAttributes attributes;
		hipGraphNode_t node;

		expect(fread(images[i], 1, sizeof(images[i]), file) > 0, true);
		fclose(file);
		wrappers[i] = {0x48495046, 1, images[i], nullptr};
		__hipRegisterFunction(__hipRegisterFatBinary(&wrappers[i]), &stubs[i], "advance",
				      "advance", -1, 0, 0, 0, 0, 0);
		CHECK(getenv("IN_GRAPH") ? hipGraphAddKernelNode(&node, graph, nullptr, 0, &launch)
					 : hipFuncGetAttributes(&attributes, &stubs[i]));
	}
	for (int i = 0; i < 2; i++) {
		CHECK(hipLaunchKernel(&stubs[i], GRID, BLOCK, params, 0, 0));
		expect_at_10(x, i ? 13 : 11);
	}
}

static void cooperative()
{
	float *x = ramp(), factor = 1;
	int count = COUNT;
	void *params[] = {&count, &factor, &x, &x};

	CHECK(hipLaunchCooperativeKernel(reinterpret_cast<void *>(saxpy), GRID, BLOCK, params, 0,
					 0));
	CHECK(hipDeviceSynchronize());
	expect_at_10(x, 20);
}

// Two mappings make one buffer. The structure is HIP 6's.
static void virtual_memory()
{
	const int properties[8] = {hipMemAllocationTypePinned, 0, hipMemLocationTypeDevice, 0};
	const hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0},
					 hipMemAccessFlagsProtReadWrite};
	const size_t page = 4096;
	float *x = ramp(), values[COUNT];
	char *buffer;

	CHECK(hipMemAddressReserve(reinterpret_cast<void **>(&buffer), 2 * page, 0, nullptr, 0));
	for (char *at : {buffer, buffer + page}) {
		hipMemGenericAllocationHandle_t handle;

		CHECK(hipMemCreate(&handle, page,
				   reinterpret_cast<const hipMemAllocationProp *>(properties), 0));
		CHECK(hipMemMap(at, page, 0, handle, 0));
		CHECK(hipMemSetAccess(at, page, &access, 1));
		CHECK(hipMemcpy(at, count_up(values), BYTES, hipMemcpyDefault));
	}
	saxpy<<<GRID, BLOCK>>>(COUNT, 4, reinterpret_cast<float *>(buffer + page), x);
	expect_at_10(x, 50);
	CHECK(hipMemUnmap(buffer, page));
}

static _Atomic int kernels_reported;

static int count_kernels(int domain, unsigned operation, void *record)
{
	if (domain != 2 || operation != 0)
		return -1;
	kernels_reported += record != nullptr;
	return 0;
}

// As PyTorch's profiler does, through roctracer.
static void own_profiler()
{
	LOOK_UP(hipRegisterTracerCallback, decltype(count_kernels))(count_kernels);
	basic();
	for (int waited = 0; waited < 5000 && kernels_reported < 3; waited++)
		usleep(1000);
	// HIP 7 also reports the kernels with which it copies.
	expect(kernels_reported >= 3, true);
}

static void marked()
{
	LOOK_UP(roctxRangePushA, const char *)("three launches");
	basic();
	LOOK_UP(roctxRangePop, void)();
}

static void *work_on_own_stream(void *number)
{
	hipStream_t stream = new_stream(hipStreamDefault);
	float *x = ramp(), *y = ramp(), factor = reinterpret_cast<intptr_t>(number);

	for (int i = 0; i < 5; i++)
		saxpy<<<GRID, BLOCK, 0, stream>>>(COUNT, factor, x, y);
	CHECK(hipStreamSynchronize(stream));
	expect_at_10(y, 10 + 50 * factor);
	return nullptr;
}

static void threads()
{
	pthread_t workers[3];

	for (intptr_t i = 0; i < 3; i++)
		pthread_create(&workers[i], nullptr, work_on_own_stream,
			       reinterpret_cast<void *>(i + 1));
	for (pthread_t worker : workers)
		pthread_join(worker, nullptr);
}

static void per_thread()
{
	float *x = ramp(), values[COUNT], factor = 1;
	int count = COUNT;
	void *params[] = {&count, &factor, &x, &x};

	CHECK(hipLaunchKernel_spt(reinterpret_cast<void *>(saxpy), GRID, BLOCK, params, 0, 0));
	CHECK(hipMemcpy_spt(values, x, BYTES, hipMemcpyDeviceToHost));
	expect(values[10], 20);
	note(values, BYTES);
}

static void looked_up()
{
	using Fill = hipError_t(void *, unsigned short, size_t);
	void *fill = dlsym(RTLD_DEFAULT, "hipMemsetD16");
	float *x = ramp();

	if (auto get = LOOK_UP(hipGetProcAddress, const char *, void **, int, uint64_t, int *))
		CHECK(get("hipMemsetD16", &fill, 600, 0, nullptr));
	CHECK(reinterpret_cast<Fill *>(fill)(x, 0x4040, 100));
	expect_at_10(x, 0x1.80808p+1f);
}

static void two_devices()
{
	float *x = ramp();

	CHECK(hipSetDevice(1));
	float *y = ramp();

	saxpy<<<GRID, BLOCK>>>(COUNT, 3, y, y);
	CHECK(hipDeviceSynchronize());
	CHECK(hipMemcpyPeer(x, 0, y, 1, BYTES));
	CHECK(hipDeviceSynchronize());
	CHECK(hipSetDevice(0));
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	expect_at_10(x, 80);
}

// What a program sees of its own errors must not change under a tool.
static void errors()
{
	void *huge;
	float *x = ramp();

	printf("%s\n", hipGetErrorName(hipMalloc(&huge, size_t{1} << 50)));
	printf("%s\n", hipGetErrorName(hipGetLastError()));
	saxpy<<<1, 4096>>>(COUNT, 1, x, x);
	printf("%s\n", hipGetErrorName(hipGetLastError()));
	printf("%s\n", hipGetErrorName(hipMemcpy(nullptr, x, BYTES, hipMemcpyDeviceToHost)));
	/* The runtime refuses the size, and reads nothing. */
	printf("%s\n",
	       hipGetErrorName(hipMemcpy(x, &huge, size_t{1} << 36, hipMemcpyHostToDevice)));
	printf("%s\n", hipGetErrorName(hipPeekAtLastError()));
	expect_at_10(x, 10);
	printf("%s\n", hipGetErrorName(hipGetLastError()));
}

static void refused_free()
{
	float *x = ramp();

	puts(hipMemUnmap(x, 0) == hipSuccess ? "freed" : "refused");
	CHECK(hipFree(ramp()));
}

static void no_device()
{
	int count = -1;
	void *memory;

	printf("%s\n", hipGetErrorName(hipGetDeviceCount(&count)));
	printf("%s\n", hipGetErrorName(hipMalloc(&memory, BYTES)));
	spin<<<1, 1>>>(1);
	printf("%d %s\n", count, hipGetErrorName(hipGetLastError()));
}

// The remaining scenes are faulty on purpose.

static void missing_sync()
{
	float *x = pinned();

	spin<<<1, 1>>>(700000);
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	expect(x[10], 20);
}

static void host_reads_device()
{
	expect(ramp()[10], 10);
}

static void fault()
{
	float *x = ramp();

	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	add_bias<<<4 * GRID, BLOCK>>>(x, 4 * COUNT);
	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	CHECK(hipDeviceSynchronize());
}

// 20 kernels are waited for as $WAIT says, 3 more cannot end in time, and the process dies.
static void dies_after_wait()
{
	float *x = ramp(), *y = ramp();
	hipEvent_t event = new_event();
	auto is = [](const char *wait) { return strcmp(getenv("WAIT"), wait) == 0; };

	for (int i = 0; i < 20; i++)
		saxpy<<<GRID, BLOCK>>>(COUNT, 2, x, y);
	CHECK(hipEventRecord(event));
	if (is("device"))
		CHECK(hipDeviceSynchronize());
	if (is("event"))
		CHECK(hipEventSynchronize(event));
	if (is("copy"))
		expect_at_10(y, 410);
	while (is("query") && hipEventQuery(event) == hipErrorNotReady)
		continue;
	for (int i = 0; i < 3; i++)
		spin<<<1, 1>>>(600000000);
	raise(SIGKILL);
}

static void hang()
{
	float *x = ramp();

	saxpy<<<GRID, BLOCK>>>(COUNT, 1, x, x);
	CHECK(hipDeviceSynchronize());
	spin<<<1, 1>>>(600000000);
	fflush(stdout);
	_exit(0);
}

#define SCENE(name)                                                                                \
	{                                                                                          \
#name, name                                                                        \
	}

static const struct {
	const char *name;
	void (*run)();
} scenes[] = {
	SCENE(basic),
	SCENE(only_kernels),
	SCENE(pointers),
	SCENE(copies),
	SCENE(symbols),
	SCENE(streams),
	SCENE(host_memory),
	SCENE(callbacks),
	SCENE(pool),
	SCENE(modules),
	SCENE(captured_graph),
	SCENE(built_graph),
	SCENE(graph_round_pause),
	SCENE(threads),
	SCENE(per_thread),
	SCENE(looked_up),
	SCENE(two_devices),
	SCENE(errors),
	SCENE(refused_free),
	SCENE(no_device),
	SCENE(missing_sync),
	SCENE(host_reads_device),
	SCENE(fault),
	SCENE(hang),
	SCENE(dies_after_wait),
	SCENE(nested_graph),
	SCENE(graph_memory),
	SCENE(module_in_memory),
	SCENE(other_launches),
	SCENE(same_names),
	SCENE(cooperative),
	SCENE(virtual_memory),
	SCENE(own_profiler),
	SCENE(marked),
	SCENE(capture_behind_read),
	SCENE(abandoned_capture),
	SCENE(unjoined_capture),
	SCENE(legacy_per_thread),
	SCENE(stream_id),
	SCENE(wide_value),
	SCENE(idle_graph_memory),
	SCENE(captured_remainder),
	SCENE(stuck_kernel),
	SCENE(stuck_collective),
	SCENE(tensor_pool),
	SCENE(pointers_in_large_upload),
	SCENE(kept_pointers),
	SCENE(pointers_in_halves),
	SCENE(writer_beside_kernel),
	SCENE(c11_writer_beside_kernel),
	SCENE(timer_beside_kernel),
	SCENE(lone_pointer_in_large_upload),
	SCENE(unmapped_while_registered),
	SCENE(much_managed),
	SCENE(sliding_mappings),
	SCENE(mapped_again),
	SCENE(mapped_elsewhere),
	SCENE(mapped_twice),
	SCENE(textures),
	SCENE(array_copies),
	SCENE(values_in_graph),
	SCENE(virtual_host_memory),
	SCENE(neighbours),
	SCENE(batches),
	SCENE(half_a_batch),
};

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		for (const auto &scene : scenes) {
			if (strcmp(scene.name, argv[i]) != 0)
				continue;
			digest = 0;
			scene.run();
			printf("%s %08x\n", scene.name, static_cast<unsigned>(digest));
		}
	}
	return 0;
}
