// Copies items of an array by a list: one block a chunk of an item.

struct Arguments {
    u64* to;
    const u64* from;
    const u32 (*pairs)[2];
    i64 item_words, chunk_words;
};

KERNEL copy_items(const Arguments job) {
    const u32 chunks = (job.item_words + job.chunk_words - 1) / job.chunk_words;
    const u32* pair = job.pairs[blockIdx.x / chunks];
    u64* to = job.to + pair[0] * job.item_words;
    const u64* from = job.from + pair[1] * job.item_words;
    const i64 start = blockIdx.x % chunks * job.chunk_words, end = min(start + job.chunk_words, job.item_words);
    for (i64 word = start + threadIdx.x; word < end; word += blockDim.x) to[word] = from[word];
}
