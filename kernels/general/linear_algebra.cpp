// Factorisations on Eigen. core/operators/factors.hpp says what each function gives.
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "kernels/general/typed_step.hpp"
#include "kernels/general/visitors.hpp"

namespace ferrule::kernels {
namespace {

using Eigen::Index;
using plugin::Node;
using plugin::Value;
using plugin::Visit;
using Matrix = Eigen::MatrixXd;
using InCOrder = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Writes one result after another.
struct Results {
  void add(const Matrix& matrix) {
    Eigen::Map<InCOrder>(next, matrix.rows(), matrix.cols()) = matrix;
    next += matrix.size();
  }
  void add(Index number) { *next++ = static_cast<double>(number); }

  double* next;
};

Matrix positions(Index count) {
  Matrix list(count, 1);
  for (Index at = 0; at < count; ++at) list(at, 0) = static_cast<double>(at);
  return list;
}

/// Eigen's own takes only square matrices, and does not tell its pivots. This goes in panels, as LAPACK's does.
void lu(Matrix& a, Matrix& /*other*/, Results& results) {
  constexpr Index kPanel = 32;
  const Index rank = std::min(a.rows(), a.cols());
  Matrix pivots(rank, 1);
  Matrix order = positions(a.rows());
  Index info = 0;
  for (Index first = 0; first < rank; first += kPanel) {
    const Index end = std::min(first + kPanel, rank);
    for (Index at = first; at < end; ++at) {
      Index pivot = at;
      for (Index row = at + 1; row < a.rows(); ++row)
        pivot = std::abs(a(row, at)) > std::abs(a(pivot, at)) ? row : pivot;
      pivots(at, 0) = static_cast<double>(pivot + 1);
      a.row(at).swap(a.row(pivot));
      std::swap(order(at, 0), order(pivot, 0));
      if (a(at, at) == 0 && info == 0) info = at + 1;
      const Index below = a.rows() - at - 1;
      if (a(at, at) != 0) a.col(at).tail(below) /= a(at, at);
      for (Index column = at + 1; column < end; ++column)
        a.col(column).tail(below) -= a(at, column) * a.col(at).tail(below);
    }
    if (end == a.cols()) break;
    // NOLINTNEXTLINE(misc-const-correctness): solveInPlace casts the constness away
    Matrix right = a.block(first, end, end - first, a.cols() - end);
    Matrix corner = a.block(first, first, end - first, end - first);
    corner.diagonal().setOnes();
    corner.triangularView<Eigen::Lower>().solveInPlace(right);
    a.block(first, end, right.rows(), right.cols()) = right;
    a.bottomRightCorner(a.rows() - end, right.cols()).noalias() -=
        a.block(end, first, a.rows() - end, right.rows()) * right;
  }
  for (const Matrix* part : {&a, &pivots, &order}) results.add(*part);
  results.add(info);
}

void pivot(Matrix& list, Matrix& pivots, Results& results) {
  for (Index at = 0; at < pivots.rows(); ++at) {
    if (!(pivots(at, 0) >= 1 && pivots(at, 0) <= static_cast<double>(list.rows())))
      throw Error("a pivot is out of range");
    std::swap(list(at, 0), list(static_cast<Index>(pivots(at, 0)) - 1, 0));
  }
  results.add(list);
}

void cholesky(Matrix& a, Matrix& /*other*/, Results& results) {
  Eigen::LLT<Matrix> factors;
  const auto factorizes = [&](Index size) {
    factors.compute(Matrix(a.topLeftCorner(size, size)));
    return factors.info() == Eigen::Success && !factors.matrixLLT().diagonal().hasNaN();
  };
  const bool is_definite = factorizes(a.rows());
  results.add(factors.matrixL());
  // LAPACK's info is the size of the smallest leading corner that is not positive-definite.
  Index sound = is_definite ? -1 : 0;
  for (Index unsound = a.rows(); !is_definite && sound + 1 < unsound;) {
    const Index middle = (sound + unsound) / 2;
    (factorizes(middle) ? sound : unsound) = middle;
  }
  results.add(sound + 1);
}

void qr(Matrix& a, Matrix& /*other*/, Results& results) {
  const Eigen::HouseholderQR<Matrix> factors(a);
  results.add(factors.matrixQR());
  results.add(factors.hCoeffs());
}

void reflect(Matrix& reflectors, Matrix& factors, Results& results) {
  Matrix product = Matrix::Identity(reflectors.rows(), reflectors.cols());
  const Eigen::VectorXd list = factors.col(0);
  Eigen::householderSequence(reflectors, list).setLength(list.size()).applyThisOnTheLeft(product);
  results.add(product);
}

template <Eigen::UpLoType Side>
void solve(Matrix& a, Matrix& right_side, Results& results) {
  a.triangularView<Side>().solveInPlace(right_side);
  results.add(right_side);
}

template <bool HasVectors>
void eigenvalues(Matrix& a, Matrix& /*other*/, Results& results) {
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(a,
                                                     HasVectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success || !a.allFinite())
    throw Error("the eigenvalues did not converge; is the matrix finite?");
  results.add(solver.eigenvalues());
  if (HasVectors) results.add(solver.eigenvectors());
}

template <unsigned Wanted>
void singular_values(Matrix& a, Matrix& /*other*/, Results& results) {
  if (!a.allFinite()) throw Error("a matrix that is not finite has no singular values");
  if (a.size() == 0) {
    for (const Index size : {a.rows(), a.cols()}) results.add(Matrix::Identity(size, size));
    return;
  }
  const Eigen::JacobiSVD<Matrix, Eigen::HouseholderQRPreconditioner> factors(a, Wanted);
  results.add(factors.singularValues());
  if (Wanted == 0) return;
  results.add(factors.matrixU());
  results.add(factors.matrixV().transpose());
}

/// The series of a small multiple, squared as often as that was halved.
void exponential(Matrix& a, Matrix& /*other*/, Results& results) {
  constexpr int kTerms = 16;
  const double norm = a.cwiseAbs().rowwise().sum().maxCoeff<Eigen::PropagateNaN>();
  const int halvings = std::isfinite(norm) && norm > 0 ? std::max(std::ilogb(norm) + 2, 0) : 0;
  a *= std::isfinite(norm) ? std::ldexp(1, -halvings) : std::numeric_limits<double>::quiet_NaN();
  Matrix sum = Matrix::Identity(a.rows(), a.cols());
  for (int term = kTerms; term > 0; --term) {
    sum = a * sum;
    sum /= term;
    sum.diagonal().array() += 1;
  }
  for (int step = 0; step < halvings; ++step) sum = sum * sum;
  results.add(sum);
}

/// On one thread, as Eigen allocates and may throw.
void visit_linear_algebra(Visit& visit, const Node& node) {
  static const std::map<std::string_view, void (*)(Matrix&, Matrix&, Results&)> functions{
      {"lu", lu},
      {"pivot", pivot},
      {"cholesky", cholesky},
      {"qr", qr},
      {"reflect", reflect},
      {"lower", solve<Eigen::Lower>},
      {"upper", solve<Eigen::Upper>},
      {"eigh", eigenvalues<true>},
      {"eigvalsh", eigenvalues<false>},
      {"svd", singular_values<Eigen::ComputeThinU | Eigen::ComputeThinV>},
      {"svd_full", singular_values<Eigen::ComputeFullU | Eigen::ComputeFullV>},
      {"svdvals", singular_values<0>},
      {"exp", exponential}};
  const Value self = node.value("self");
  const Value other = node.optional_value("other").value_or(self);
  const auto kernel = [function = functions.at(node.text("function")), shapes = std::array{self.shape(), other.shape()},
                       has_other = node.has("other")](const TypedBuffers& buffers) {
    Results results{buffers.output<double>()};
    std::array<Matrix, 2> operands;
    for (int64_t batch = 0; batch < shapes[0][0]; ++batch) {
      for (size_t side = 0; side < (has_other ? 2U : 1U); ++side) {
        const std::vector<int64_t>& shape = shapes[side];
        operands[side] =
            Eigen::Map<const InCOrder>(buffers.input<double>(side) + batch * shape[1] * shape[2], shape[1], shape[2]);
      }
      function(operands[0], operands[1], results);
    }
  };
  run_typed(visit, {self, other}, node.output(), kernel);
}

}  // namespace

void add_linear_algebra_visitors(std::vector<plugin::Visitor>& visitors) {
  visitors.push_back({"ferrule.linear_algebra.default", {DType::kFloat64}, visit_linear_algebra});
}

}  // namespace ferrule::kernels
