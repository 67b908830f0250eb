#include "core/memory.h"

#include <array>

namespace railkern {
namespace {

constexpr std::align_val_t kAlignment{64};

// Sanitizers need exact sizes and real frees.
#if defined(__SANITIZE_ADDRESS__)
constexpr std::size_t kKeptBytes = 0;
#else
constexpr std::size_t kKeptBytes = 64 << 20;
#endif

// Free blocks, in one linked list for each power of two.
struct Pool {
  struct Block {
    Block* next;
  };
  std::array<Block*, 64> lists{};
  std::size_t bytes = 0;

  ~Pool() {
    for (Block* block : lists) {
      while (block) ::operator delete(std::exchange(block, block->next), kAlignment);
    }
  }
};
thread_local Pool pool;

int size_class(std::size_t bytes) { return std::bit_width((bytes - 1) | 63); }

}  // namespace

void* acquire_block(std::size_t bytes) {
  if (bytes > kKeptBytes) return ::operator new(bytes, kAlignment);
  const std::size_t size = std::size_t{1} << size_class(bytes);
  Pool::Block*& head = pool.lists[size_class(bytes)];
  if (!head) return ::operator new(size, kAlignment);
  pool.bytes -= size;
  return std::exchange(head, head->next);
}

void release_block(void* block, std::size_t bytes) noexcept {
  const std::size_t size = std::size_t{1} << size_class(bytes);
  if (pool.bytes + size > kKeptBytes) return ::operator delete(block, kAlignment);
  Pool::Block*& head = pool.lists[size_class(bytes)];
  head = new (block) Pool::Block{head};
  pool.bytes += size;
}

}  // namespace railkern
