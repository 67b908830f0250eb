// Adam on the prototypes, with the gradient written out. Finetune, TIM and transductive fine-tuning
// differ only in their scores and in the weights of the loss's terms.
#include "solvers/episode.h"

namespace railkern {
namespace {

struct FineTuning {
  Index steps;
  double rate, temperature, cross_entropy, marginal_entropy, conditional_entropy;
  bool is_cosine;
};

// With torch's default settings.
template <class T>
class Adam {
 public:
  Adam(Index rows, Index length, double rate)
      : length_(length), rate_(rate), means_(rows, length), squares_(rows, length) {
    means_.fill(0);
    squares_.fill(0);
  }

  void begin_step() {
    mean_bias_ *= kMeanDecay;
    square_bias_ *= kSquareDecay;
    const double root = std::sqrt(1 - square_bias_);
    stride_ = T(rate_ * root / (1 - mean_bias_));
    epsilon_ = T(1e-8 * root);
  }

  template <class Gradient>
  void update(Index row, T* values, Gradient gradient) {
    constexpr T kNormal = 1e-32;  // far under epsilon, and keeps the squares from going subnormal
    T *const means = means_[row], *const squares = squares_[row];
    each_vector<T>(length_, [=, stride = stride_, epsilon = epsilon_](auto v) {
      const Vec<T> g = gradient(v), mean = T(kMeanDecay) * v(means) + T(1 - kMeanDecay) * g;
      const Vec<T> square = T(kSquareDecay) * v(squares) + (T(1 - kSquareDecay) * g * g + kNormal);
      v.set(means, mean);
      v.set(squares, square);
      v.add(values, -stride * mean / (sqrt(square) + epsilon));
    });
  }

 private:
  static constexpr double kMeanDecay = 0.9, kSquareDecay = 0.999;
  const Index length_;
  const double rate_;
  double mean_bias_ = 1, square_bias_ = 1;
  T stride_ = 0, epsilon_ = 0;
  Grid<T> means_, squares_;
};

template <class T>
class FineTuner {
 public:
  FineTuner(SolverEpisode<T>& episode, FineTuning tuning)
      : e_(episode),
        tuning_(tuning),
        shots_(e_.support.count),
        queries_(e_.query.count),
        rows_(e_.own_rows()),
        scores_(e_.classes, shots_ + queries_),
        pulls_(e_.classes, shots_ + queries_),
        sums_(e_.classes, e_.features),
        inverse_norms_(e_.classes),
        log_marginals_(round_up(e_.classes, kLanes<T>)),
        normalisers_(queries_) {}

  void run() {
    e_.place_prototypes();
    for (Index i = 0; tuning_.is_cosine && i < shots_ + queries_; ++i) {
      set_scaled<T>(rows_[i], inverse_norm<T>(rows_[i], e_.features), rows_[i], e_.features);
    }
    const bool uses_queries = tuning_.marginal_entropy != 0 || tuning_.conditional_entropy != 0;
    const Rows<T> used{rows_, shots_ + (uses_queries ? queries_ : 0)};
    Adam<T> adam(e_.classes, e_.features, tuning_.rate);
    for (Index step = 0; step < tuning_.steps; ++step) {
      score(used);
      pull_by_labels();
      if (uses_queries) pull_by_entropies();
      descend(used, adam);
    }
    score(e_.query);
    e_.finish(scores_);
  }

 private:
  void score(Rows<T> rows) {
    if (!tuning_.is_cosine) {
      return find_minus_distances<T>(e_.centres(), rows, e_.features, scores_, e_.threads);
    }
    dot_rows<T>(e_.centres(), rows, e_.features, scores_, e_.threads);
    for (Index k = 0; k < e_.classes; ++k) {
      inverse_norms_[k] = inverse_norm<T>(e_.prototypes[k], e_.features);
      set_scaled<T>(scores_[k], inverse_norms_[k], scores_[k], rows.count);
    }
  }

  // The pulls are the loss's gradient in the scores. These are the support's.
  void pull_by_labels() {
    const T temperature = T(tuning_.temperature);
    each_vector<T>(shots_, [&](auto v) {
      softmax<T>(e_.classes, v, [&](Index k) { return temperature * v(scores_[k]); }, pulls_);
    });
    for (Index n = 0; n < shots_; ++n) pulls_[e_.labels[n]][n] -= 1;
    const T factor = T(tuning_.cross_entropy * tuning_.temperature / shots_);
    for (Index k = 0; k < e_.classes; ++k) set_scaled<T>(pulls_[k], factor, pulls_[k], shots_);
  }

  void pull_by_entropies() {
    const Matrix<T> scores = scores_.from(0, shots_), chances = pulls_.from(0, shots_);
    const T temperature = T(tuning_.temperature), factor = temperature / queries_;
    const T marginal = T(tuning_.marginal_entropy), conditional = T(tuning_.conditional_entropy);
    each_vector<T>(queries_, [&](auto v) {
      const auto logit = [&](Index k) { return temperature * v(scores[k]); };
      v.set(normalisers_, softmax<T>(e_.classes, v, logit, chances));
    });
    T* const logs = log_marginals_;
    for (Index k = 0; k < e_.classes; ++k) logs[k] = sum_of<T>(chances[k], queries_) / queries_;
    each_vector<T>(e_.classes, [&](auto v) { v.set(logs, log(v(logs) + T(1e-30))); });

    each_vector<T>(queries_, [&](auto v) {
      // The gradient in a chance, less what is the same for every class.
      const auto slope = [&](Index k) {
        return marginal * logs[k] -
               conditional * (temperature * v(scores[k]) - v(normalisers_.data()));
      };
      Vec<T> mean{};
      for (Index k = 0; k < e_.classes; ++k) mean += v(chances[k]) * slope(k);
      for (Index k = 0; k < e_.classes; ++k) {
        v.set(chances[k], factor * v(chances[k]) * (slope(k) - mean));
      }
    });
  }

  // Under either score, a prototype's gradient is a sum of the rows less a multiple of itself.
  void descend(Rows<T> rows, Adam<T>& adam) {
    for (Index k = 0; !tuning_.is_cosine && k < e_.classes; ++k) {
      each_vector<T>(rows.count, [&](auto v) {
        v.set(pulls_[k], v(scores_[k]) == 0 ? Vec<T>{} : v(pulls_[k]) / -v(scores_[k]));
      });
    }
    combine_rows<T>(as_is<T>(pulls_, e_.classes), rows, e_.features, sums_, e_.threads);
    adam.begin_step();
    for (Index k = 0; k < e_.classes; ++k) {
      const T gain = tuning_.is_cosine ? inverse_norms_[k] : 1;
      const T own = tuning_.is_cosine ? gain * dot<T>(pulls_[k], scores_[k], rows.count)
                                      : sum_of<T>(pulls_[k], rows.count);
      T* const prototype = e_.prototypes[k];
      adam.update(k, prototype,
                  [=, sum = sums_[k]](auto v) { return gain * (v(sum) - own * v(prototype)); });
    }
  }

  SolverEpisode<T>& e_;
  const FineTuning tuning_;
  const Index shots_, queries_;
  const Matrix<T> rows_;
  const Grid<T> scores_, pulls_, sums_;
  const Buffer<T> inverse_norms_, log_marginals_, normalisers_;
};

}  // namespace

template <class T>
void fine_tune(const SolverTask<T>& task, Index steps, double rate, double temperature,
               double cross_entropy, double marginal_entropy, double conditional_entropy,
               bool is_cosine, int threads) {
  const FineTuning tuning{
      steps, rate, temperature, cross_entropy, marginal_entropy, conditional_entropy, is_cosine};
  solve_each(task, 2 * steps + 1, threads,
             [=](SolverEpisode<T>& episode) { FineTuner<T>(episode, tuning).run(); });
}

template void fine_tune(const SolverTask<float>&, Index, double, double, double, double, double,
                        bool, int);
template void fine_tune(const SolverTask<double>&, Index, double, double, double, double, double,
                        bool, int);

}  // namespace railkern
