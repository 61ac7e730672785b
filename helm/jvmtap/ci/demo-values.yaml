image: jvmtap:test
demo: {enabled: true}
podMonitor: {enabled: false}
prometheusRule: {enabled: false}
dashboards: {enabled: false}
