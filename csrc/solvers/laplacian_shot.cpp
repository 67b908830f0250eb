#include "solvers/rectify.h"

namespace railkern {
namespace {

// For each query, the `count` nearest others.
template <class T>
class Neighbours {
 public:
  Neighbours(const SolverEpisode<T>& e, Index count)
      : count_(count), queries_(e.query.count), rows_(queries_, count), squares_(queries_, count) {
    rows_.fill(0);
    squares_.fill(std::numeric_limits<T>::infinity());
    if (count > 0) search(e);
  }

  // The sum of their `values`.
  void gather(const T* values, T* sums) const {
    for (Index m = 0; m < queries_; ++m) {
      T total = 0;
      for (Index n = 0; n < count_; ++n) total += values[rows_[m][n]];
      sums[m] = total;
    }
  }

 private:
  // Dot products of centred rows keep their digits under an offset. They are taken in blocks, so
  // that memory does not grow as the square of the queries.
  void search(const SolverEpisode<T>& e) {
    constexpr Index kBlock = 384;
    const Buffer<T> mean = mean_row(e.query, e.features), lengths(queries_);
    const Grid<T> rows(queries_, e.features);
    const Grid<T> dots(std::min(kBlock, queries_), std::min(kBlock, queries_));
    for (Index m = 0; m < queries_; ++m) {
      each_vector<T>(e.features,
                     [&](auto v) { v.set(rows[m], v(e.query.matrix[m]) - v(mean.data())); });
      lengths[m] = dot<T>(rows[m], rows[m], e.features);
    }
    for (Index top = 0; top < queries_; top += kBlock) {
      for (Index left = top; left < queries_; left += kBlock) {
        const Rows<T> a{rows.from(top), std::min(kBlock, queries_ - top)};
        const Rows<T> b{rows.from(left), std::min(kBlock, queries_ - left)};
        dot_rows<T>(a, b, e.features, dots, e.threads, left == top ? Pairs::kUpper : Pairs::kAll);
        for (Index i = top; i < top + a.count; ++i) {
          for (Index j = std::max(left, i + 1); j < left + b.count; ++j) {
            const T square = lengths[i] + lengths[j] - 2 * dots[i - top][j - left];
            offer(i, j, square);
            offer(j, i, square);
          }
        }
      }
    }
  }

  RAILKERN_INLINE void offer(Index to, Index row, T square) {
    Index place = count_ - 1;
    if (!(square < squares_[to][place])) return;
    for (; place > 0 && square < squares_[to][place - 1]; --place) {
      squares_[to][place] = squares_[to][place - 1];
      rows_[to][place] = rows_[to][place - 1];
    }
    squares_[to][place] = square;
    rows_[to][place] = row;
  }

  const Index count_, queries_;
  Grid<Index> rows_;
  Grid<T> squares_;
};

}  // namespace

template <class T>
void laplacian_shot(const SolverTask<T>& task, Index steps, Index neighbours, double weight,
                    int threads) {
  const T lambda = T(weight);
  solve_each(task, 3 + task.queries / 2 / task.classes, threads, [=](SolverEpisode<T>& e) {
    e.place_prototypes();
    rectify_prototypes(e);
    const Index queries = e.query.count;
    Grid<T> costs(e.classes, queries), shares(e.classes, queries), votes(e.classes, queries);
    find_squared_distances<T>(e.centres(), e.query, e.features, costs, e.threads);
    const Neighbours<T> graph(e, std::min(neighbours, queries - 1));

    votes.fill(0);
    T last = 0;
    for (Index step = 0; step <= steps; ++step) {
      each_vector<T>(queries, [&](auto v) {
        softmax<T>(
            e.classes, v, [&](Index k) { return lambda * v(votes[k]) - v(costs[k]); }, shares);
      });
      T bound = 0;
      for (Index k = 0; k < e.classes; ++k) {
        graph.gather(shares[k], votes[k]);
        bound += sum<T>(queries, [&](auto v) {
          const Vec<T> share = v(shares[k]);
          return share * (log(share + T(1e-12)) + v(costs[k]) - lambda * v(votes[k]));
        });
      }
      if (step > 2 && std::abs(bound - last) <= T(1e-6) * std::abs(last)) break;
      last = bound;
    }
    e.finish(shares);
  });
}

template void laplacian_shot(const SolverTask<float>&, Index, Index, double, int);
template void laplacian_shot(const SolverTask<double>&, Index, Index, double, int);

}  // namespace railkern
