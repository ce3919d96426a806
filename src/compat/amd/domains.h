/* AMD's profilers sort events into domains, and each of their options turns some on. */
#ifndef GT_COMPAT_AMD_DOMAINS_H
#define GT_COMPAT_AMD_DOMAINS_H

#include "compat/amd/periods.h"
#include "compat/amd/ranges.h"

enum gt_domain {
	GT_DOMAIN_KERNEL = 1 << 0,
	GT_DOMAIN_COPY = 1 << 1,
	GT_DOMAIN_FILL = 1 << 2,
	GT_DOMAIN_ALLOCATION = 1 << 3,
	GT_DOMAIN_RUNTIME = 1 << 4, /* HIP's calls, and those of any other vendor's API. */
	GT_DOMAIN_COMPILER = 1 << 5,
	GT_DOMAIN_HSA_CORE = 1 << 6,
	GT_DOMAIN_HSA_AMD = 1 << 7,
	GT_DOMAIN_HSA_IMAGE = 1 << 8,
	GT_DOMAIN_HSA_FINALIZER = 1 << 9,
	GT_DOMAIN_RCCL = 1 << 10,
	GT_DOMAIN_MARKER = 1 << 11,
	GT_DOMAIN_COUNTER = 1 << 12, /* A launch with its counters. */

	GT_DOMAINS_HIP = GT_DOMAIN_RUNTIME | GT_DOMAIN_COMPILER,
	GT_DOMAINS_HSA = GT_DOMAIN_HSA_CORE | GT_DOMAIN_HSA_AMD | GT_DOMAIN_HSA_IMAGE |
			 GT_DOMAIN_HSA_FINALIZER,
	GT_DOMAINS_CALLS = GT_DOMAINS_HIP | GT_DOMAINS_HSA | GT_DOMAIN_RCCL,
	GT_DOMAINS_WORK = GT_DOMAIN_KERNEL | GT_DOMAIN_COPY | GT_DOMAIN_FILL,
};

enum gt_kernel_naming {
	GT_NAMING_DEMANGLED,
	GT_NAMING_MANGLED,
	GT_NAMING_TRUNCATED, /* No return type, scope, template arguments or parameters. */
};

/* 0 for an event that is in none. */
enum gt_domain gt_domain_of(const struct gt_catalog *catalog, const struct gt_event *event);

/* A source with exactly those of another's events that are in `domains`. */
struct gt_domain_view {
	struct gt_source source;
	struct gt_source *whole;
	unsigned domains;
	enum gt_kernel_naming naming;
	struct gt_periods periods;		/* GPU work counts when it was launched. */
	const struct gt_marker_ranges *renames; /* NULL leaves kernels their own names. */
};

/* Borrows `whole`. The view needs no destroying. */
struct gt_domain_view gt_domain_view(struct gt_source *whole, unsigned domains,
				     enum gt_kernel_naming naming);

#endif
