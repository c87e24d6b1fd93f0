# Suspends Flux's Kustomizations and HelmReleases.
apiVersion: v1alpha1
kind: Hook
name: kustomizations
wave: 10
timeout: 15s
patch:
  targets: {apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization}
  # Flux does not acknowledge this, so there is nothing to wait for.
  set: {spec: {suspend: true}}
---
apiVersion: v1alpha1
kind: Hook
name: helmreleases
wave: 10
timeout: 15s
patch:
  targets: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease}
  set: {spec: {suspend: true}}
