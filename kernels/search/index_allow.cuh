// A set of ids, as a hash table of 2^(64 - shift) entries that is at most half full. An entry is an id plus 1, or 0.
using Entry = unsigned long long;

__device__ inline Entry first_place(long long id, int shift) {
  const Entry mixed = id * 0x9e3779b97f4a7c15ull;
  return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ull >> shift;
}

__device__ inline Entry next_place(Entry place, int shift) { return (place + 1) & (~0ull >> shift); }

// Unused slots have the id -1, which is never in the table.
__device__ inline bool holds(const Entry* table, int shift, long long id) {
  if (id < 0) return false;
  for (Entry place = first_place(id, shift);; place = next_place(place, shift))
    if (const Entry held = table[place]; held == 0 || held == id + 1ull) return held != 0;
}
