"""Stand-ins for the compiled ops with which vLLM's CPU runner keeps track of requests.

They serve greedy decoding of one token a step. `rows` maps a batch's requests to their state.
"""

import torch


def op(function):
    setattr(torch.ops._C, function.__name__, function)


def spans(rows, starts):
    """Each request's row, and the slice of its tokens."""
    starts = starts.tolist()
    return [(row, slice(*starts[n : n + 2])) for n, row in enumerate(rows.tolist())]


@op
def init_cpu_memory_env(nodes):
    """It binds memory to NUMA nodes, which changes no result."""


@op
def gather_block_table_cpu(table, out, rows, counts, padded):
    for n, row in enumerate(rows.tolist()):
        out[n, : counts[row]] = table[row, : counts[row]]


@op
def compute_slot_mapping_cpu(table, slots, rows, starts, positions, page_size, is_on, nowhere):
    slots.fill_(nowhere)
    for row, tokens in spans(rows, starts) if is_on else ():
        places = positions[tokens]
        slots[tokens] = table[row, places // page_size] * page_size + places % page_size


@op
def prepare_prefill_inputs_cpu(ids, next_ids, rows, starts, history, prompt_lengths, done):
    for row, tokens in spans(rows, starts):
        end = done[row] + tokens.stop - tokens.start
        if done[row] < prompt_lengths[row]:
            ids[tokens] = history[row, done[row] : end]
            next_ids[0, row] = history[row, end] if end < prompt_lengths[row] else 0


@op
def prepare_pos_seq_lens_cpu(rows, starts, done, positions, lengths):
    lengths.zero_()
    for n, (row, tokens) in enumerate(spans(rows, starts)):
        lengths[n] = done[row] + tokens.stop - tokens.start
        positions[tokens] = torch.arange(done[row], lengths[n])


@op
def combine_sampled_and_draft_tokens_cpu(
    ids, rows, last, starts, lengths, prompt_lengths, drafts, logit_starts, logits, sampled
):
    assert logits == len(rows) and sampled == 1
    ends = starts[1 : len(rows) + 1].long() - 1
    is_decoding = lengths[: len(rows)] > prompt_lengths[rows]
    ids[ends[is_decoding]] = last[rows[is_decoding], 0].to(ids.dtype)
    return ends


@op
def gumbel_sample_cpu(logits, rows, temperatures, *_):
    assert not temperatures[rows].any()
    return logits.argmax(-1)


@op
def post_update_cpu(rows, done, last, counts, sampled, kept, rejected, starts, history, lengths):
    for n, (row, tokens) in enumerate(spans(rows, starts)):
        done[row] += tokens.stop - tokens.start - rejected[n]
        if kept[n]:
            last[row] = history[row, lengths[row]] = sampled[n, 0]
            lengths[row] += 1
