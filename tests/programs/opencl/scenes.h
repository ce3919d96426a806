/* opencl_scenes NAME [ARGUMENT]: each scene uses one part of OpenCL, or of being a process, and
 * prints a digest of all that it saw. Nearly all share one small program, so that PoCL compiles
 * little. */
#ifndef SCENES_H
#define SCENES_H

#include "backends/opencl/headers.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 1024
#define BYTES (COUNT * sizeof(cl_uint))
#define GROUP 16

struct scene {
	const char *name;
	void (*play)(void);
};

#define SCENE(name)                                                                                \
	static void name(void);                                                                    \
	static const struct scene *const scene_##name __attribute__((used, section("scenes"))) =   \
		&(const struct scene){#name, name};                                                \
	static void name(void)

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)
#define CHECK(call) REQUIRE((call) == CL_SUCCESS)

void require(bool holds, const char *text, const char *file, int line);
/* Ends the process with status 77. */
void skip(const char *reason);

extern const char *argument; /* Or "". */
extern const char source[];
extern cl_platform_id platform;
extern cl_device_id device, devices[2];
extern cl_context context;
extern cl_command_queue queue;
extern cl_program program;

/* Takes the first platform, or the one whose name holds $SCENES_PLATFORM. */
void find_devices(void);
/* Makes the context and the queue. */
void open_device(void);
/* The same, and builds the program. */
void open_program(void);

cl_command_queue new_queue(cl_device_id on, cl_command_queue_properties properties);
cl_program build(const char *text, const char *options);
cl_kernel new_kernel(cl_program from, const char *name);
/* COUNT numbers that depend on the seed. The caller frees them. */
cl_uint *numbers(cl_uint seed);
cl_mem new_buffer(cl_mem_flags flags, void *content);
cl_mem buffer_of(cl_uint seed);
/* Launches over COUNT items. `after` and `event` may be NULL. */
void launch(cl_command_queue on, cl_kernel kernel, cl_event after, cl_event *event);
/* Launches `stir`, which makes each number 3 times itself plus the salt and its index. */
void stir(cl_command_queue on, cl_mem buffer, cl_uint salt, cl_event after, cl_event *event);

void see(const void *bytes, size_t size);
void see_buffer(cl_command_queue on, cl_mem buffer);

#endif
