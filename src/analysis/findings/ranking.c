/* From each process's gains to the job's.
 *
 * Ranks that communicate go at the pace of the slowest. A rank's slack is how much longer than that
 * one it waits in communication, and a fix gains the least, over the ranks, of a rank's own gain
 * and its slack. */
#include "analysis/findings/findings.h"
#include "analysis/sections/collectives.h"
#include "analysis/sections/mpi_time.h"

#define MOST_FINDINGS 5
#define LEAST_SHARE 0.05
/* A process with less of the busiest one's GPU time is only a helper. */
#define LEAST_GPU_SHARE 0.1
/* A program may well read a result or two in each step, unless that costs this much. */
#define USUAL_SYNCS 2
#define USUAL_SYNC_SHARE 0.15
#define USUAL_SYNC_NS 1e6
/* A gain of up to this many times a straggler's is the same one. */
#define ALIKE 1.25
/* Most programs upload their input on the stream that uses it. */
#define USUAL_TRANSFER_SHARE 0.3

static double share_of(const struct gt_process_flaws *own, enum gt_finding_kind kind)
{
	return own->of[kind].gain_ns / own->step_ns;
}

static double share_taken(const struct gt_process_flaws *own, enum gt_finding_kind kind)
{
	return own->of[kind].total_ns / (double)GT_MAX(own->steps, 1) / own->step_ns;
}

static bool communicates(const struct gt_process_flaws *own)
{
	return own->of[GT_FINDING_COMMUNICATION].count;
}

static void offer(struct gt_best_gain *best, const struct gt_process_flaws *own,
		  enum gt_finding_kind kind, double share)
{
	double taken = GT_MIN(share_taken(own, kind), 1);
	/* These can hide only behind the rest of the step. Past that, half as much is sent too. */
	bool needs_less_data =
		1u << kind & (GT_FIX(COMMUNICATION) | GT_FIX(TRANSFERS)) && share > 1 - taken;

	if (needs_less_data)
		share = GT_MIN(share, 1 - taken / 2);
	if (share > best[kind].share)
		best[kind] = (struct gt_best_gain){own, share, .needs_less_data = needs_less_data};
}

static void forgive_the_usual(struct gt_process_flaws *own)
{
	struct gt_flaw_total *sync = &own->of[GT_FINDING_SYNC];

	if (share_of(own, GT_FINDING_TRANSFERS) < USUAL_TRANSFER_SHARE)
		own->of[GT_FINDING_TRANSFERS].gain_ns = 0;
	/* A host that is now and then slow to wake makes them dear in the mean. */
	if (sync->count > USUAL_SYNCS * own->steps)
		sync->only_exposes = false;
	else if (GT_MIN(sync->gain_ns, sync->median_gain_ns) <
		 GT_MAX(USUAL_SYNC_SHARE * own->step_ns, USUAL_SYNC_NS))
		sync->gain_ns = 0;
}

/* A step's last sync, or launches that the GPU keeps up with, expose whatever the host does next.
 * That is then the flaw, and they only another way to mend it, which its finding names. They keep
 * what they would save besides; but a request would come no sooner. */
static void put_causes_first(struct gt_best_gain *best)
{
	struct gt_best_gain *cause = NULL;

	for (int kind = 0; kind < GT_FINDING_KINDS; kind++) {
		struct gt_best_gain *gain = &best[kind];

		if (gain->share < LEAST_SHARE || kind == GT_FINDING_WAITING)
			continue;
		const struct gt_flaw_total *flaw = &gain->own->of[kind];

		if (1u << kind & GT_PAUSES) {
			cause = cause && cause->share >= gain->share ? cause : gain;
		} else if (flaw->only_exposes && cause) {
			double own_share =
				GT_MIN(gain->share, flaw->own_gain_ns / gain->own->step_ns);

			if (cause->own == gain->own &&
			    gain->share - own_share > cause->exposed_share) {
				cause->exposer = kind;
				cause->exposed_share =
					GT_MIN(gain->share - own_share, cause->share);
			}
			gain->share = own_share;
			gain->follows_pauses = true;
		} else if (flaw->only_exposes && best[GT_FINDING_WAITING].share >= LEAST_SHARE) {
			gain->share = 0;
		}
	}
}

static bool is_named_straggler(const struct gt_report *report, const struct gt_process_flaws *own)
{
	int32_t rank = report->catalog->processes.items[own->process].rank;

	if (!report->collectives)
		return true;
	const struct gt_straggler *found[] = {&report->collectives->straggler,
					      gt_mpi_straggler(report)};

	for (size_t i = 0; i < GT_COUNT_OF(found); i++)
		if (found[i]->name && (found[i]->rank == rank || found[i]->rank == GT_UNKNOWN))
			return true;
	return false;
}

static int by_waiting(const void *left, const void *right)
{
	const struct gt_process_flaws *a = left, *b = right;
	double first = communicates(a) ? share_of(a, GT_FINDING_COMMUNICATION) : INFINITY;
	double second = communicates(b) ? share_of(b, GT_FINDING_COMMUNICATION) : INFINITY;

	return first != second ? (first > second) - (first < second)
			       : gt_compare(a->process, b->process);
}

static double mean_over(const struct gt_process_flaws *ranks, size_t count,
			double (*measure)(const struct gt_process_flaws *, enum gt_finding_kind))
{
	double sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += measure(&ranks[i], GT_FINDING_COMMUNICATION);
	return sum / (double)count;
}

/* Where a different rank is last each time, all of them wait, and a faster link would not help. */
static double waiting_share(const struct gt_report *report)
{
	return report->collectives ? GT_MAX(report->collectives->straggler.waiting_share,
					    gt_mpi_straggler(report)->waiting_share)
				   : 0;
}

/* The ranks are in order of their slack. */
static void weigh_job(const struct gt_report *report, struct gt_process_flaws *ranks, size_t count,
		      struct gt_best_gain *best)
{
	double exposed = share_of(ranks, GT_FINDING_COMMUNICATION);
	double mean = mean_over(ranks, count, share_of),
	       taken = mean_over(ranks, count, share_taken);
	/* Waiting is taken to be hidden as well as the transfer is. */
	double waiting = taken > 0 ? mean * GT_MIN(waiting_share(report) / taken, 1) : 0;
	double usual_slack = share_of(&ranks[count / 2], GT_FINDING_COMMUNICATION) - exposed;
	bool has_straggler = is_named_straggler(report, ranks);
	struct gt_flaw_total largest = {0};

	for (int kind = GT_FINDING_DATA; kind < GT_FINDING_KINDS; kind++) {
		double share = 1;

		for (size_t i = 0; i < count; i++)
			share = GT_MIN(share,
				       share_of(&ranks[i], kind) +
					       share_of(&ranks[i], GT_FINDING_COMMUNICATION) -
					       exposed);
		if (kind == GT_FINDING_COMMUNICATION)
			share = has_straggler ? share : GT_MIN(share, mean - waiting);
		else if (ranks->of[kind].gain_ns > largest.gain_ns)
			largest = ranks->of[kind];
		/* What makes one rank late comes after the fact that it is. */
		if (has_straggler && share < ALIKE * usual_slack)
			share = GT_MIN(share, usual_slack);
		offer(best, ranks, kind, share);
	}
	enum gt_finding_kind kind = has_straggler ? GT_FINDING_STRAGGLER : GT_FINDING_IMBALANCE;
	double share = has_straggler ? usual_slack : waiting;

	/* What it would gain most by is where to look first. */
	if (!has_straggler || largest.gain_ns < share * ranks->step_ns / 2)
		largest = ranks->of[GT_FINDING_COMMUNICATION];
	largest.only_exposes = false;
	largest.total_ns = share * ranks->step_ns * (double)GT_MAX(ranks->steps, 1);
	ranks->of[kind] = largest;
	offer(best, ranks, kind, share);
}

int gt_findings_rank(struct gt_report *report)
{
	struct gt_findings *findings = report->findings;
	struct gt_process_flaws *all = findings->processes.items;
	const struct gt_process_flaws *busiest = NULL;
	struct gt_best_gain best[GT_FINDING_KINDS] = {0};
	size_t ranks = 0;

	gt_array_sort(&findings->processes, by_waiting);
	for (size_t i = 0; i < findings->processes.count; i++) {
		forgive_the_usual(&all[i]);
		ranks += communicates(&all[i]);
		busiest = busiest && busiest->gpu_ns >= all[i].gpu_ns ? busiest : &all[i];
	}
	if (ranks)
		weigh_job(report, all, ranks, best);
	for (size_t i = ranks; i < findings->processes.count; i++)
		for (int kind = 0;
		     all[i].gpu_ns >= LEAST_GPU_SHARE * busiest->gpu_ns && kind < GT_FINDING_KINDS;
		     kind++)
			offer(best, &all[i], kind, share_of(&all[i], kind));
	put_causes_first(best);
	for (enum gt_finding_kind kind = 0; kind < GT_FINDING_KINDS; kind++) {
		if (best[kind].share < LEAST_SHARE)
			continue;
		struct gt_finding finding = gt_finding_describe(report, kind, best[kind]), *place;
		size_t at = findings->list.count;

		while (at && findings->list.items[at - 1].gain_ns < finding.gain_ns)
			at--;
		if (!(place = gt_array_insert(&findings->list, at)))
			return gt_fail_memory(report->err);
		*place = finding;
	}
	findings->list.count = GT_MIN(findings->list.count, MOST_FINDINGS);
	gt_findings_describe_basis(
		report, findings->list.count ? best[findings->list.items->kind].own : busiest);
	return 0;
}
