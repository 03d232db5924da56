# shellcheck shell=bash
# Maven and Gradle. The system's jars serve both as a repository, so that the tests need no registry.
system_package mvn maven
system_package javac default-jdk-headless

system_jars() { # FOLDER PACKAGE
    [ -d "/usr/share/maven-repo/$1" ] || system_package "$2-jars" "$2"
}
system_jars junit/junit junit4
system_jars org/junit/jupiter junit5
system_jars org/apache/maven/plugins/maven-surefire-plugin libsurefire-java
system_jars org/apache/maven/plugins/maven-compiler-plugin libmaven-compiler-plugin-java
system_jars org/apache/maven/plugins/maven-resources-plugin libmaven-resources-plugin-java

once .tools/jvm conda_package gradle=9.3.1 openjdk=25.0.2
