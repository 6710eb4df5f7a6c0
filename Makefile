VERSION ?= dev
ARCH ?= $(shell go env GOARCH)
NAMESPACE ?= nestfs
HELM_FLAGS ?=
export CGO_ENABLED := 0

build = go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)"
need = @for tool in $(1); do command -v $$tool >/dev/null || { echo "make $@ needs $$tool, which is not installed" >&2; exit 1; }; done
# A new annotation restarts the pods whenever the image has changed under its tag.
install = helm upgrade --install nestfs deploy/chart --namespace $(NAMESPACE) --create-namespace --wait --set-string image.tag=$(VERSION) \
	--set-string podAnnotations.image-checksum=$$(cksum <dist/nestfs.tar | cut -d' ' -f1) $(HELM_FLAGS)
manifests = helm template nestfs deploy/chart --namespace nestfs --no-hooks --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy

.PHONY: build image kind minikube test e2e bench fuzz manifests dist

build:
	$(call need,go)
	$(build) -o dist/nestfs ./cmd/nestfs

image:
	$(call need,go)
	GOOS=linux GOARCH=$(ARCH) $(build) -o dist/linux-$(ARCH)/nestfs ./cmd/nestfs
	go run ./deploy/image dist/linux-$(ARCH)/nestfs $(ARCH) nestfs:$(VERSION) dist/nestfs.tar

kind:
	$(call need,go kind helm)
	@kind get clusters 2>/dev/null | grep -qx "$${KIND_CLUSTER_NAME:-kind}" || { echo "there is no kind cluster; run: kind create cluster" >&2; exit 1; }
	$(MAKE) image
	kind load image-archive dist/nestfs.tar
	$(install) --kube-context "kind-$${KIND_CLUSTER_NAME:-kind}"

minikube:
	$(call need,go minikube helm)
	@minikube status >/dev/null || { echo "minikube is not running; run: minikube start" >&2; exit 1; }
	$(MAKE) image
	minikube image load dist/nestfs.tar
	$(install) --kube-context "$${MINIKUBE_PROFILE:-minikube}"

test:
	go test ./...

# These need root on Debian 12; see docs/contributing.md.
e2e: test
	test/run kernel controlplane cluster nested

bench:
	test/run bench

fuzz:
	test/run fuzz

manifests:
	$(call need,helm)
	$(manifests) >deploy/nestfs.yaml

dist:
	$(call need,go helm)
	rm -rf dist/release && mkdir -p dist/release/completions
	for target in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64.exe; do \
		platform=$${target%.exe}; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(build) -o dist/release/nestfs-$(VERSION)-$$target ./cmd/nestfs || exit; \
	done
	for arch in amd64 arm64; do \
		go run ./deploy/image dist/release/nestfs-$(VERSION)-linux-$$arch $$arch nestfs:$(VERSION) dist/release/nestfs-$(VERSION)-image-$$arch.tar || exit; \
	done
	helm package deploy/chart --app-version $(VERSION) --destination dist/release
	$(manifests) --set-string image.tag=$(VERSION) >dist/release/nestfs-$(VERSION).yaml
	for shell in bash zsh fish powershell; do go run -trimpath ./cmd/nestfs completion $$shell >dist/release/completions/nestfs.$$shell || exit; done
	cd dist/release && $$(command -v sha256sum || echo shasum -a 256) nestfs-* completions/* >SHA256SUMS
