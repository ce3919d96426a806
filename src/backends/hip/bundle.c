#include "backends/hip/bundle.h"

#include "backends/hsa/code_object.h"
#include "base/elf_file.h"
#include "base/fuzzing.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#define PLAIN_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define COMPRESSED_MAGIC "CCOB"
#define HASH_BYTES 8
#define ENTRY_LIMIT 4096
#define USUAL_WINDOW_LOG 27
#define LARGEST_ZSTD_RATIO 32768
#define UNPACK_STEP GT_SIZE_OR_FUZZING(1u << 20, 4096u)

enum {
	METHOD_ZLIB,
	METHOD_ZSTD
};

struct bundle_cursor {
	const char *bytes;
	size_t at, limit;
	bool failed;
};

static const char *take(struct bundle_cursor *in, uint64_t size)
{
	in->failed |= size > in->limit - in->at;
	if (in->failed)
		return NULL;
	in->at += size;
	return in->bytes + in->at - size;
}

static uint64_t take_number(struct bundle_cursor *in, size_t size)
{
	const char *bytes = take(in, size);
	uint64_t number = 0;

	if (bytes)
		memcpy(&number, bytes, size);
	return number;
}

static bool begins(const void *bytes, size_t limit, const char *magic)
{
	return limit >= strlen(magic) && gt_starts_with(bytes, magic);
}

/* The processor with its features. */
static struct gt_text without_triple(struct gt_text id)
{
	const char *start = id.size ? memmem(id.bytes, id.size, "gfx", 3) : NULL;

	return start ? (struct gt_text){start, id.bytes + id.size - start}
		     : (struct gt_text){"", 0};
}

/* Each that the code names, such as ":xnack+", must be the GPU's. */
static bool has_features(const char *gpu, const char *feature, const char *end)
{
	while (feature) {
		const char *next = memchr(feature + 1, ':', end - feature - 1);

		if (!memmem(gpu, strlen(gpu), feature, (next ? next : end) - feature))
			return false;
		feature = next;
	}
	return true;
}

bool gt_hip_target_fits(struct gt_text code, const char *gpu)
{
	struct gt_text target = without_triple(code);
	const char *features = memchr(target.bytes, ':', target.size);
	size_t length = features ? (size_t)(features - target.bytes) : target.size;
	size_t gpu_length = strcspn(gpu, ":");

	if (!length)
		return true;
	const char *generic = memmem(target.bytes, length, "-generic", strlen("-generic"));

	/* A processor's name is that of its generation, and two digits. */
	if (generic) {
		length = (const char *)memchr(target.bytes, '-', length) - target.bytes;
		gpu_length -= 2;
	}
	return length == gpu_length && memcmp(target.bytes, gpu, length) == 0 &&
	       has_features(gpu, features, target.bytes + target.size);
}

const struct gt_hip_bundle_entry *gt_hip_bundle_entry_for(const struct gt_hip_bundle *bundle,
							  const char *target)
{
	for (size_t i = 0; i < bundle->entries.count; i++)
		if (gt_hip_target_fits(bundle->entries.items[i].target, target))
			return &bundle->entries.items[i];
	return NULL;
}

static int add_entry(struct gt_hip_bundle *bundle, struct gt_text target, struct gt_text code,
		     struct gt_error *err)
{
	if (!gt_array_push(&bundle->entries))
		return gt_fail_memory(err);
	bundle->entries.items[bundle->entries.count - 1] =
		(struct gt_hip_bundle_entry){target, code};
	return 0;
}

static int read_plain(struct gt_hip_bundle *bundle, const char *bytes, size_t limit,
		      struct gt_error *err)
{
	struct bundle_cursor in = {bytes, strlen(PLAIN_MAGIC), limit, false};
	uint64_t count = take_number(&in, 8), end = 0;
	struct gt_error cause;

	if (count > ENTRY_LIMIT)
		return gt_fail(err, "the bundle claims %" PRIu64 " entries, and the limit is %d",
			       count, ENTRY_LIMIT);
	for (uint64_t i = 0; i < count; i++) {
		uint64_t offset = take_number(&in, 8), size = take_number(&in, 8),
			 id_size = take_number(&in, 8);
		struct gt_text id = {take(&in, id_size), id_size};
		size_t used;

		if (in.failed)
			break;
		if (offset > limit || size > limit - offset)
			return gt_fail(err,
				       "entry %" PRIu64
				       " lies outside the bundle, which is cut off or damaged",
				       i);
		end = GT_MAX(end, offset + size);
		/* The others are the host's, which is empty, and SPIR-V. */
		if (!without_triple(id).size)
			continue;
		if (gt_hsa_code_measure(bytes + offset, size, &used, &cause))
			return gt_fail(err, "entry %" PRIu64 " of the bundle: %.900s", i,
				       cause.message);
		if (add_entry(bundle, without_triple(id), (struct gt_text){bytes + offset, size},
			      err))
			return -1;
	}
	if (in.failed)
		return gt_fail(err, "offset %zu: the bundle ends inside its list of entries",
			       in.at);
	if (!bundle->entries.count)
		return gt_fail(err, "the bundle holds no code object for an AMD GPU");
	bundle->plain = (struct gt_text){bytes, GT_MAX(end, in.at)};
	return 0;
}

/* LLVM compresses with a window as large as the bundle. zstd allocates the window that a frame
 * claims, so that must be one that the stored bytes could fill. */
static int largest_window_log(const struct bundle_cursor *in, uint64_t size)
{
	uint64_t possible = GT_MIN(size, (in->limit - in->at) * LARGEST_ZSTD_RATIO);
	int log = USUAL_WINDOW_LOG;

	while (log < ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound && possible >> log)
		log++;
	return log;
}

/* These two grow their output as it comes, since the size in a header proves nothing. */
static bool unpack_zstd(struct bundle_cursor *in, struct gt_buffer *out, uint64_t size)
{
	ZSTD_DCtx *context = ZSTD_createDCtx();
	ZSTD_inBuffer input = {in->bytes, in->limit, in->at};
	size_t left = 1;

	if (context)
		ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, largest_window_log(in, size));
	while (context && left && out->size <= size && gt_buffer_reserve(out, UNPACK_STEP)) {
		ZSTD_outBuffer output = {out->data + out->size, UNPACK_STEP, 0};
		size_t before = input.pos;

		left = ZSTD_decompressStream(context, &output, &input);
		if (ZSTD_isError(left) || (!output.pos && input.pos == before))
			break;
		out->size += output.pos;
	}
	ZSTD_freeDCtx(context);
	in->at = input.pos;
	return !left;
}

static bool unpack_zlib(struct bundle_cursor *in, struct gt_buffer *out, uint64_t size)
{
	z_stream stream = {.next_in = (Bytef *)in->bytes + in->at,
			   .avail_in = GT_MIN(in->limit - in->at, UINT32_MAX)};
	int result = inflateInit(&stream);

	while (result == Z_OK && out->size <= size && gt_buffer_reserve(out, UNPACK_STEP)) {
		stream.next_out = (Bytef *)out->data + out->size;
		stream.avail_out = UNPACK_STEP;
		result = inflate(&stream, Z_NO_FLUSH);
		out->size = stream.total_out;
	}
	in->at += stream.total_in;
	inflateEnd(&stream);
	return result == Z_STREAM_END;
}

static int read_compressed(struct gt_hip_bundle *bundle, const char *bytes, size_t limit,
			   struct gt_error *err)
{
	struct bundle_cursor in = {bytes, strlen(COMPRESSED_MAGIC), limit, false};
	uint64_t version = take_number(&in, 2), method = take_number(&in, 2);
	size_t width = version >= 3 ? 8 : 4;
	uint64_t total = version >= 2 ? take_number(&in, width) : limit,
		 size = take_number(&in, width);

	take(&in, HASH_BYTES);
	if (!in.failed && (version < 1 || version > 3 || method > METHOD_ZSTD))
		return gt_fail(err,
			       "the compressed bundle has version %" PRIu64 " and method %" PRIu64
			       ", and only versions 1 to 3 with zlib or zstd are known",
			       version, method);
	if (in.failed || total > limit || total < in.at)
		return gt_fail(err, "the compressed bundle is cut off");
	if (size > GT_HIP_BUNDLE_LIMIT)
		return gt_fail(err, "the compressed bundle unpacks to more than 4 GiB");
	in.limit = total;
	bool whole =
		(method == METHOD_ZSTD ? unpack_zstd : unpack_zlib)(&in, &bundle->unpacked, size);

	if (bundle->unpacked.failed)
		return gt_fail_memory(err);
	if (!whole || bundle->unpacked.size != size ||
	    !begins(bundle->unpacked.data, size, PLAIN_MAGIC))
		return gt_fail(err, "the compressed bundle's data is damaged");
	bundle->stored_size = version >= 2 ? total : in.at;
	return read_plain(bundle, bundle->unpacked.data, size, err);
}

int gt_hip_bundle_open(struct gt_hip_bundle *bundle, const void *bytes, size_t limit,
		       struct gt_error *err)
{
	*bundle = (struct gt_hip_bundle){.plain = {bytes, 0}};
	if (begins(bytes, limit, COMPRESSED_MAGIC))
		return read_compressed(bundle, bytes, limit, err);
	if (gt_elf_has_magic(bytes, limit)) {
		if (gt_hsa_code_measure(bytes, limit, &bundle->plain.size, err) ||
		    add_entry(bundle, (struct gt_text){"", 0}, bundle->plain, err))
			return -1;
	} else if (!begins(bytes, limit, PLAIN_MAGIC)) {
		return gt_fail(err, "this is neither a code object (.hsaco) nor an offload bundle");
	} else if (read_plain(bundle, bytes, limit, err)) {
		return -1;
	}
	bundle->stored_size = bundle->plain.size;
	return 0;
}

void gt_hip_bundle_finish(struct gt_hip_bundle *bundle)
{
	free(bundle->entries.items);
	gt_buffer_finish(&bundle->unpacked);
	*bundle = (struct gt_hip_bundle){0};
}
