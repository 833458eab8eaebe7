#include "merge/model/rate_fit.hpp"

#include <Eigen/SparseCholesky>
#include <algorithm>
#include <random>

namespace jobmeter::merge {
namespace {

using Matrix = Eigen::SparseMatrix<double>;
using Vector = Eigen::VectorXd;
using Draws = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr double least_noise = 0.01;  // of a sample, relative to the mean rate
constexpr double blind_noise = 0.1;   // assumed where too few samples are left over to tell
constexpr double quietest = 0.1;      // a column's noise is at least this part of the average
constexpr double least_spare_samples = 5;
constexpr double independent_samples = 100;  // at most, since rates drift
constexpr Eigen::Index most_draws = 64;      // exact up to so many columns; beyond, standard errors are within 20%
constexpr double most_operations = 3e7;      // for one factorisation
constexpr int most_pivot_rounds = 12;
constexpr double pinned_stiffness = 1e12;
// Two kinds at one pace are pulled together as by this share of their mixed seconds, and may differ by so much.
constexpr double tie_strength = 0.3, tie_error = 0.12;

class Factors : public Eigen::SimplicialLDLT<Matrix> {
public:
    // Known after analyzePattern().
    double operations() const {
        const auto starts = Eigen::VectorXi::Map(m_matrix.outerIndexPtr(), cols() + 1);
        return (starts.tail(cols()) - starts.head(cols())).cast<double>().squaredNorm();
    }
};

struct Tie {
    unsigned first, second;
    double strength, error;
};

// Z with Z Z' as the identity: exactly for few kinds, and on average for many.
Eigen::MatrixXd unit_draws(Eigen::Index kinds) {
    Eigen::MatrixXd draws = Eigen::MatrixXd::Identity(kinds, std::min(kinds, most_draws));
    if (kinds <= most_draws) return draws;
    std::mt19937 bits;  // always the same sequence
    const double size = 1 / std::sqrt(most_draws);
    for (double& draw : draws.reshaped()) draw = bits() & 1 ? size : -size;
    return draws;
}

Deviations as_deviations(const Draws& draws) {
    return {{draws.data(), draws.data() + draws.size()}, static_cast<size_t>(draws.cols())};
}

}  // namespace

struct RateFit::System {
    System(const record::Kinds& split, double sample_count)
        : seconds(Vector::Map(split.seconds.data(), std::ssize(split.seconds))),
          samples(sample_count),
          columns(split.columns) {
        std::ranges::copy_if(split.mixed, std::back_inserter(pairs), [&](const Mixing& pair) {
            return pair.seconds > 0 && seconds[pair.first] > 0 && seconds[pair.second] > 0;
        });
        std::ranges::sort(pairs, std::greater{}, [](const Mixing& pair) {
            return std::tuple{pair.seconds, pair.first, pair.second};
        });
        for (const auto& [first, second, distance] : split.alike) {
            const double mixed = std::min(seconds[first] - split.own[first], seconds[second] - split.own[second]);
            if (!(mixed > 0)) continue;
            const double doubt = split.doubt[first] / seconds[first] + split.doubt[second] / seconds[second];
            const double error = tie_error + distance + doubt;
            ties.push_back({first, second, tie_strength * mixed * std::pow(tie_error / error, 2), error});
        }
        // Thousands of regions that mix at random would make the factors dense, so the weakest pairs give way.
        for (assemble(split); factors.operations() > most_operations; assemble(split)) {
            pairs.resize(pairs.size() * 3 / 4);
        }
    }

    // A pair that is left out goes on the diagonal, which takes the partner's rate to be the column's own.
    void assemble(const record::Kinds& split) {
        std::vector<Eigen::Triplet<double>> entries;
        std::vector<double> unpaired = split.seconds;
        for (const Mixing& pair : pairs) {
            entries.emplace_back(pair.second, pair.first, pair.seconds);
            unpaired[pair.first] -= pair.seconds;
            unpaired[pair.second] -= pair.seconds;
        }
        left_out.clear();
        for (int column = 0; column < seconds.size(); ++column) {
            left_out.push_back(std::max(0.0, unpaired[column] - split.own[column]));
            entries.emplace_back(column, column, seconds[column] > 0 ? split.own[column] + left_out.back() : 1);
        }
        for (const Tie& tie : ties) entries.emplace_back(tie.second, tie.first, 0);  // one pattern for both
        mixing.resize(seconds.size(), seconds.size());
        mixing.setFromTriplets(entries.begin(), entries.end());
        for (const Tie& tie : ties) {
            entries.emplace_back(tie.second, tie.first, -tie.strength);
            for (const unsigned kind : {tie.first, tie.second}) entries.emplace_back(kind, kind, tie.strength);
        }
        tied.resize(seconds.size(), seconds.size());
        tied.setFromTriplets(entries.begin(), entries.end());
        factors.analyzePattern(tied);
    }

    bool factorise(Matrix matrix, const Vector& added_diagonal) {
        matrix.diagonal() += added_diagonal;
        factors.factorize(matrix);
        return factors.info() == Eigen::Success && (factors.vectorD().array() > 0).all();
    }

    Vector predicted_shares(const Vector& rates) const { return mixing.selfadjointView<Eigen::Lower>() * rates; }

    // Block pivoting: pins negative rates to zero, and frees those that then pull upwards.
    std::optional<Vector> solve_non_negative(const Vector& pull, const Vector& right) {
        Vector pins = Vector::Zero(right.size()), rates;
        for (int round = 0; round < most_pivot_rounds; ++round) {
            if (!factorise(tied, pull + pins)) return std::nullopt;
            rates = factors.solve(right);
            const Vector wanted = (rates.array() < 0).select(pinned_stiffness * (seconds + pull), 0);
            if (wanted == pins) break;
            pins = wanted;
        }
        return rates.cwiseMax(0);
    }

    // With H = P' L D L' P, the columns of P' L'^-1 D^-1/2 Z have the covariance H^-1 if Z Z' is the identity.
    Draws deviations() const {
        Eigen::MatrixXd draws = factors.vectorD().cwiseSqrt().cwiseInverse().asDiagonal() * unit_draws(seconds.size());
        factors.matrixU().solveInPlace(draws);
        return factors.permutationPinv() * draws;
    }

    Vector seconds;
    double samples;
    std::vector<unsigned> columns;
    std::vector<Mixing> pairs;
    std::vector<double> left_out;
    std::vector<Tie> ties;
    Matrix mixing, tied;  // the lower triangle of A, and that with the ties
    Factors factors;
};

RateFit::RateFit(const record::Kinds& kinds, double samples) : system_(std::make_unique<System>(kinds, samples)) {}
RateFit::~RateFit() = default;

const std::vector<Mixing>& RateFit::pairs() const { return system_->pairs; }
const std::vector<double>& RateFit::left_out() const { return system_->left_out; }

std::optional<Rates> RateFit::solve(std::span<const double> shares, double squares) {
    System& system = *system_;
    const auto used = (system.seconds.array() > 0).eval();
    const Vector measured = used.select(Vector::Map(shares.data(), std::ssize(shares)), 0);
    const Vector by_time_share = used.select(measured.cwiseQuotient(system.seconds), 0);
    const Vector tightness = by_time_share.cwiseMax(1).cwiseAbs2().cwiseInverse();  // 1 / tau^2
    const auto right_side = [&](const Vector& pull) -> Vector { return measured + pull.cwiseProduct(by_time_share); };

    // A first fit, hardly shrunk, tells how noisy the samples are.
    const double samples = std::max(system.samples, 1.0), sample_seconds = system.seconds.sum() / samples;
    double variance = least_noise * least_noise * sample_seconds;
    if (!system.factorise(system.mixing, variance * tightness)) return std::nullopt;
    const Vector bare = system.factors.solve(right_side(variance * tightness));
    const double residual = squares - 2 * bare.dot(measured) + bare.dot(system.predicted_shares(bare));
    const double spare_samples = samples - static_cast<double>(used.count());
    const double scatter = std::max(std::sqrt(std::max(residual, 0.0) / std::max(spare_samples, 1.0) / sample_seconds),
                                    spare_samples < least_spare_samples ? blind_noise : 0);
    variance = std::max(variance, scatter * scatter * sample_seconds);

    const auto rates = system.solve_non_negative(variance * tightness, right_side(variance * tightness));
    // Noise grows with the rate, so a quiet region's samples scatter less than the average one.
    const double drifting_variance = variance * std::max(1.0, samples / independent_samples);
    const Vector noise = std::sqrt(drifting_variance) * by_time_share.cwiseMax(quietest).cwiseMin(1);
    if (!rates || !system.factorise(system.tied, noise.cwiseAbs2().cwiseProduct(tightness))) return std::nullopt;
    const Draws deviations = noise.asDiagonal() * system.deviations();
    if (!rates->allFinite() || !deviations.allFinite()) return std::nullopt;
    return Rates{{rates->begin(), rates->end()}, as_deviations(deviations), scatter};
}

Deviations RateFit::shifts(std::span<const double> rates, const Excess& excess, std::span<const double> apart) const {
    const System& system = *system_;
    // What speeds up one kind of a region is likely to speed up its others.
    const Eigen::MatrixXd of_columns = unit_draws(std::ranges::max(system.columns) + 1);
    Draws causes(system.seconds.size(), of_columns.cols() + 1);
    for (Eigen::Index kind = 0; kind < causes.rows(); ++kind)
        causes.row(kind) << excess.of_each[kind] * of_columns.row(system.columns[kind]), excess.together[kind];
    // The excess of one kind in mixed samples goes to its partner's share, and is missing from its own.
    Draws shares = Draws::Zero(causes.rows(), causes.cols());
    for (size_t index = 0; index < apart.size(); ++index) {
        const Mixing& pair = system.pairs[index];
        shares.row(pair.second) += apart[index] * (causes.row(pair.first) - causes.row(pair.second));
        shares.row(pair.first) -= apart[index] * (causes.row(pair.first) - causes.row(pair.second));
    }
    // That supposes that the kind also ran alone. Whatever it did, the samples cannot move rates about which they say
    // nothing, and the fitted samples move by no more than the real ones.
    const auto mixing = system.mixing.selfadjointView<Eigen::Lower>();
    Eigen::MatrixXd moved = system.factors.solve(Eigen::MatrixXd(shares));
    moved = system.factors.solve(Eigen::MatrixXd(mixing * moved));
    for (Eigen::Index draw = 0; draw < moved.cols(); ++draw) {
        const Vector size = causes.col(draw).cwiseAbs();
        const double most = size.dot(system.predicted_shares(size));
        const double fitted = moved.col(draw).dot(system.predicted_shares(moved.col(draw)));
        if (fitted > most) moved.col(draw) *= std::sqrt(most / fitted);
    }
    if (system.ties.empty()) return as_deviations(moved);

    const Eigen::MatrixXd draws = unit_draws(std::ssize(system.ties));
    Eigen::MatrixXd pulls = Eigen::MatrixXd::Zero(moved.rows(), draws.cols());
    for (Eigen::Index index = 0; index < draws.rows(); ++index) {
        const Tie& tie = system.ties[index];
        const double pull = tie.strength * tie.error * std::max(rates[tie.first], rates[tie.second]);
        pulls.row(tie.first) += pull * draws.row(index);
        pulls.row(tie.second) -= pull * draws.row(index);
    }
    moved.conservativeResize(Eigen::NoChange, moved.cols() + pulls.cols());
    moved.rightCols(pulls.cols()) = system.factors.solve(pulls);
    return as_deviations(moved);
}

}  // namespace jobmeter::merge
