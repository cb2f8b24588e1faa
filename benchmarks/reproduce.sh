#!/bin/sh
# The commands behind docs/reference/results.md:  MANYVIEW_DATA=DATA benchmarks/reproduce.sh OUT [PART...]
# Each part leaves a folder in OUT and resumes from it. JOBS is the number of processes. The peers need the peers extra.
set -eu
mkdir -p "${1:?Name a folder for the results}"
out=$(cd "$1" && pwd)
here=$(cd "$(dirname "$0")" && pwd)
shift
MANYVIEW_DATA=$(cd "${MANYVIEW_DATA:?Set MANYVIEW_DATA to the folder that holds features/}" && pwd)
cd "$MANYVIEW_DATA/features"

run() { manyview benchmark "$@" -o "$out/$part" --jobs "${JOBS:-2}" --time-cap 600 >"$out/$part.md"; }

learners() {
    run "$@" --protocol classify -m paper -m manyview=auto --analysis single-view --analysis convergence --analysis t-sne
}

detectors() {
    run "$@" -m manyview=auto \
        -m 'KNN, standard=pyod.models.knn:KNN(method=mean, contamination=0.05)@standard' \
        -m 'KNN, unit=pyod.models.knn:KNN(method=mean, contamination=0.05)@unit' \
        -m 'KNN, auto=pyod.models.knn:KNN(method=mean, contamination=0.05)@auto' \
        -m 'AutoEncoder=pyod.models.auto_encoder:AutoEncoder(contamination=0.05, batch_size=16, verbose=0)@none' \
        -m 'OneClassSVM=sklearn.svm:OneClassSVM(nu=0.05)@auto' \
        -m 'IsolationForest=sklearn.ensemble:IsolationForest(contamination=0.05)@none'
}

dirty() {
    run handwritten.mat msrc.mat scene15.mat segmentation.mat wiki.mat prokaryotic.mat bdgp.mat \
        --protocol outliers --max-train 1000 --repeats 1 "$@"
}

# extracted NAME ARGUMENTS...: the views of images or video, as NAME.npz, which a later run finds again.
extracted() {
    file=$out/$1.npz
    shift
    [ -f "$file" ] || manyview extract "$@" -o "$file"
}

[ $# -gt 0 ] || set -- table-1-descriptors table-1-backbones table-1-bottle table-2 table-3 table-3-text figure-6 fish fish-football \
    table-2-closest outliers outliers-missing default-outliers default-outliers-missing \
    default-table-3 default-detect default-mismatch default-classify
for part; do
    case $part in
    table-1-descriptors)
        mkdir -p "$out/fashion"
        cp -f "${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}"/t10k-* "$out/fashion"
        extracted mnist ../images/mnist
        extracted fashion-mnist "$out/fashion"
        extracted cifar10 ../images/cifar10_sample.tar.gz
        extracted medmnist ../images/breastmnist.npz
        run "$out/mnist.npz" "$out/fashion-mnist.npz" "$out/cifar10.npz" "$out/medmnist.npz" -m paper --repeats 1 \
            --max-train 500 --max-test 1000 --set epochs=6 --set hidden=64
        ;;
    table-1-backbones)
        extracted cats-vs-dogs ../images/cats_vs_dogs --backbone paper
        run "$out/cats-vs-dogs.npz" -m paper --repeats 1
        ;;
    table-1-bottle)
        extracted mvtec ../images/bottle --backbone paper
        run "$out/mvtec.npz" -m paper --normal good
        ;;
    table-2)
        extracted ped1 ../video/ped1 --preset paper --masks ../video/ped1/masks
        extracted umn1 ../video/umn1 --preset paper
        run "$out/ped1.npz" "$out/umn1.npz" -m paper --normal normal --max-train 1000 --max-test 2500 --set epochs=4
        ;;
    table-2-closest) python "$here/video_ablation.py" "$out/$part" >"$out/$part.md" ;;
    outliers) dirty -m cross-knn -m paper ;;
    outliers-missing) dirty -m cross-knn -m paper --missing-rate 0.3 ;;
    default-outliers) dirty -m manyview=auto ;;
    default-outliers-missing) dirty -m manyview=auto --missing-rate 0.3 ;;
    table-3) run bdgp.mat wiki.mat -m paper --analysis late-fusion --analysis single-view ;;
    table-3-text) run cora.mat citeseer.mat -m paper --repeats 1 --analysis late-fusion --analysis single-view ;;
    figure-6) run wiki.mat -m tf -m dis -m sim -m dcca --repeats 3 --analysis sensitivity ;;
    fish) learners handwritten.mat msrc.mat ;;
    fish-football) learners football.mat --ignore view7 --ignore view8 --ignore view9 ;;
    default-table-3) run bdgp.mat wiki.mat cora.mat citeseer.mat -m manyview=auto ;;
    default-detect)
        detectors handwritten.mat msrc.mat scene15.mat segmentation.mat wiki.mat prokaryotic.mat bdgp.mat \
            cora.mat citeseer.mat reuters1200.mat bbc685.mat --min-class-size 0 --max-test 1000 --repeats 3
        ;;
    default-mismatch)
        detectors handwritten.mat msrc.mat scene15.mat segmentation.mat wiki.mat prokaryotic.mat bdgp.mat \
            reuters1200.mat bbc685.mat --protocol mismatch --max-train 1000 --repeats 3
        ;;
    default-classify)
        run handwritten.mat msrc.mat scene15.mat wiki.mat prokaryotic.mat bbc685.mat \
            --protocol classify -m manyview=auto -m '5-NN=knn' \
            -m 'Logistic, standard=sklearn.linear_model:LogisticRegression(max_iter=500)@standard' \
            -m 'Logistic, unit=sklearn.linear_model:LogisticRegression(C=10, max_iter=500)@unit' \
            -m 'SVC=sklearn.svm:SVC(C=10)@auto' \
            -m 'Random forest=sklearn.ensemble:RandomForestClassifier@none'
        ;;
    *) echo "Unknown part $part." >&2 && exit 2 ;;
    esac
done
