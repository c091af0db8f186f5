// The layouts of gogpu/search/pq. A record is the words of an id and a term, and then a byte for each book. A page holds
// word w of its i-th record at w * PAGE + i, so that neighbouring threads read neighbouring words.
enum : int { ENTRIES = 256, PAGE = 64 };
enum Word { ID_LOW, ID_HIGH, TERM, CODES };

struct Page {
  const unsigned* words;
  int first_slot, count;
};

// A list that a query looks in: its pages in the table, and the part of the cost that all its vectors share.
struct Visit {
  int first, pages;
  float cost;
};
