<?xml version="1.0" encoding="UTF-8"?>
<!--
  An RSS item or an Atom entry as an article. Each format borrows the other's elements and the same
  modules (Dublin Core, Media RSS, iTunes, GeoRSS), so one template reads both.
-->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:schema="https://schema.org/"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    xmlns:atom="http://www.w3.org/2005/Atom" xmlns:atom03="http://purl.org/atom/ns#"
    xmlns:rss10="http://purl.org/rss/1.0/"
    xmlns:content="http://purl.org/rss/1.0/modules/content/"
    xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:dcterms="http://purl.org/dc/terms/"
    xmlns:enc="http://purl.oclc.org/net/rss_2.0/enc#"
    xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"
    xmlns:media="http://search.yahoo.com/mrss/"
    xmlns:func="http://exslt.org/functions" xmlns:str="http://exslt.org/strings"
    xmlns:feed="urn:triplewire:mapping:feed"
    extension-element-prefixes="func"
    exclude-result-prefixes="tw atom atom03 rss10 content dc dcterms enc itunes media str feed">
  <xsl:import href="../../common/georss.xsl"/>

  <xsl:template match="*" mode="facts">
    <!-- RSS is found in several namespaces, and in none. -->
    <xsl:variable name="own" select="*[namespace-uri() = namespace-uri(current())] | atom:*"/>
    <xsl:variable name="channel" select="feed:channel()"/>
    <xsl:variable name="home" select="feed:home($channel)"/>
    <xsl:variable name="media" select=". | media:group"/>
    <xsl:variable name="guid" select="$own[local-name() = 'guid']"/>
    <xsl:variable name="title" select="$own[local-name() = 'title']"/>
    <xsl:variable name="modified"
        select="tw:date-time(tw:first(atom:updated, atom03:modified, dcterms:modified))"/>

    <rdf:type term="schema:Article"/>
    <schema:identifier text="{tw:first($guid, atom:id, atom03:id, @rdf:about, dc:identifier)}"/>
    <schema:headline text="{tw:first(feed:line($title), feed:line(dc:title), $media/media:title, itunes:title)}"/>
    <schema:url iri="{feed:resolve(feed:page($own, $guid), $home)}"/>
    <schema:datePublished time="{tw:first(
        feed:first-time($own[tw:lower-case(local-name()) = 'pubdate'] | atom:published | atom03:issued),
        feed:first-time(dcterms:issued | dc:date), feed:first-time(dcterms:created | atom03:created), $modified)}"/>
    <schema:dateModified time="{$modified}"/>
    <schema:description text="{tw:first(
        feed:text($own[local-name() = 'description' or local-name() = 'summary']), feed:text(dc:description),
        feed:text(itunes:summary), $media/media:description)}"/>
    <schema:articleBody text="{feed:text(content:encoded | atom:content | atom03:content)}"/>
    <schema:inLanguage lower="{translate(tw:first(dc:language, ancestor-or-self::*[@xml:lang][1]/@xml:lang,
        $channel[local-name() = 'language']), '_', '-')}"/>

    <xsl:variable name="authors" select="($own[local-name() = 'author'] | dc:creator)[normalize-space()]"/>
    <xsl:choose>
      <xsl:when test="$authors"><xsl:apply-templates select="$authors" mode="author"/></xsl:when>
      <xsl:when test="itunes:author | atom:source/atom:author">
        <xsl:apply-templates select="itunes:author | atom:source/atom:author" mode="author"/>
      </xsl:when>
      <xsl:otherwise><xsl:apply-templates select="$channel[local-name() = 'author']" mode="author"/></xsl:otherwise>
    </xsl:choose>

    <xsl:for-each select="$own[local-name() = 'category'] | dc:subject">
      <schema:keywords text="{tw:first(@term, feed:line(.), @label)}"/>
    </xsl:for-each>
    <xsl:for-each select="str:tokenize(concat($media/media:keywords, ',', itunes:keywords), ',')">
      <schema:keywords text="{.}"/>
    </xsl:for-each>

    <xsl:variable name="files" select="$own[local-name() = 'enclosure']/@url | enc:enclosure/@rdf:resource
        | $own[local-name() = 'link'][@rel = 'enclosure']/@href"/>
    <xsl:variable name="all-files" select="$files | $media/media:content/@url[not(. = $files)]"/>
    <xsl:for-each select="$all-files">
      <schema:associatedMedia>
        <schema:contentUrl iri="{feed:resolve(., $home)}"/>
        <schema:encodingFormat lower="{../@type | ../@enc:type}"/>
      </schema:associatedMedia>
    </xsl:for-each>
    <schema:image iri="{feed:resolve(($media | $media/media:content)/media:thumbnail/@url | itunes:image/@href
        | $all-files[../@medium = 'image' or starts-with(../@type, 'image/')], $home)}"/>

    <schema:contentLocation><xsl:call-template name="shapes"/></schema:contentLocation>
    <xsl:if test="parent::*">
      <schema:isPartOf>
        <rdf:type term="schema:DataFeed"/>
        <schema:name text="{feed:line($channel[local-name() = 'title'])}"/>
        <schema:url iri="{$home}"/>
      </schema:isPartOf>
    </xsl:if>
  </xsl:template>

  <!-- RSS asks for "address (name)", and publishers also write "name <address>". -->
  <xsl:template match="*" mode="author">
    <schema:author text="{tw:first(feed:line(*[local-name() = 'name']), *[local-name() = 'email'],
        tw:extract(normalize-space(), '^\S+@\S+ ?\((.+)\)$|^(.+?) ?[(&lt;]\S+@\S+[)>]$'), feed:line(.))}"/>
  </xsl:template>

  <!-- A search among an item's siblings would take time for each of them, once for each item. -->
  <xsl:key name="feed-parts" use="generate-id(..)"
      match="/*/*[contains(' title link language author channel ', concat(' ', local-name(), ' '))]
           | /*/*[local-name() = 'channel']/*[contains(' title link language author ', concat(' ', local-name(), ' '))]"/>

  <!-- The elements that describe the feed of the current item -->
  <func:function name="feed:channel">
    <xsl:variable name="parts" select="key('feed-parts', generate-id(..))"/>
    <xsl:choose>
      <xsl:when test="self::atom:entry"><func:result select="$parts/self::atom:*"/></xsl:when>
      <xsl:when test="self::item and parent::channel">
        <func:result select="$parts[self::title or self::link or self::language
            or self::dc:language or self::itunes:author or self::atom:link]"/>
      </xsl:when>
      <xsl:when test="self::rss10:item"><func:result select="$parts/self::rss10:channel/*"/></xsl:when>
      <xsl:otherwise>
        <func:result select="$parts | $parts[local-name() = 'channel']/*[local-name() != local-name(current())]"/>
      </xsl:otherwise>
    </xsl:choose>
  </func:function>

  <!-- The feed's site, else the feed's own address -->
  <func:function name="feed:home">
    <xsl:param name="channel"/>
    <xsl:variable name="self" select="$channel[local-name() = 'link'][@rel = 'self']/@href[contains(., '://')]"/>
    <func:result select="tw:first(feed:resolve(feed:page($channel, /..), $self), $self)"/>
  </func:function>

  <!-- The node that holds the address of the page that some elements describe -->
  <func:function name="feed:page">
    <xsl:param name="elements"/>
    <xsl:param name="guid"/>
    <xsl:variable name="links" select="$elements[local-name() = 'link']"/>
    <xsl:variable name="alternates" select="$links[not(@rel) or @rel = 'alternate']/@href[normalize-space()]"/>
    <xsl:choose>
      <xsl:when test="$links[normalize-space()]"><func:result select="$links[normalize-space()]"/></xsl:when>
      <xsl:when test="$alternates[not(../@type) or contains(../@type, 'html')]">
        <func:result select="$alternates[not(../@type) or contains(../@type, 'html')]"/>
      </xsl:when>
      <xsl:when test="$alternates"><func:result select="$alternates"/></xsl:when>
      <xsl:otherwise>
        <func:result select="($guid[tw:lower-case(@isPermaLink) != 'false'] | $elements/self::atom:id | $elements/../@rdf:about)
            [tw:matches(., '^\s*https?://')]"/>
      </xsl:otherwise>
    </xsl:choose>
  </func:function>

  <!-- The first of some links as an absolute IRI, by xml:base and then by the feed's site -->
  <func:function name="feed:resolve">
    <xsl:param name="links"/>
    <xsl:param name="home"/>
    <xsl:variable name="bases" select="$links[1]/ancestor-or-self::*/@xml:base"/>
    <func:result select="tw:iri($links, $bases[last()], $bases[last() - 1], $bases[last() - 2], $home)"/>
  </func:function>

  <func:function name="feed:first-time">
    <xsl:param name="times"/>
    <func:result select="tw:first(tw:date-time($times[1]), tw:date-time($times[2]))"/>
  </func:function>

  <!--
    A title or a name as plain text. RSS does not say whether these are HTML, so there "Vec<T>" is kept,
    and only what has an end tag or a line break counts as markup.
  -->
  <func:function name="feed:line">
    <xsl:param name="nodes"/>
    <xsl:variable name="node" select="$nodes[normalize-space()][1]"/>
    <xsl:choose>
      <xsl:when test="$node/self::atom:* or $node/self::atom03:* or tw:matches($node, '(?i)&lt;(/[a-z]|br\b|img )')">
        <func:result select="feed:text($node)"/>
      </xsl:when>
      <xsl:otherwise><func:result select="tw:html-text(tw:replace($node, '&lt;', '&amp;lt;'))"/></xsl:otherwise>
    </xsl:choose>
  </func:function>

  <!-- Running text as plain text. Atom says what it holds; elsewhere it is HTML. -->
  <func:function name="feed:text">
    <xsl:param name="nodes"/>
    <xsl:variable name="node" select="$nodes[normalize-space()][1]"/>
    <xsl:variable name="atom" select="$node/self::atom:* | $node/self::atom03:*"/>
    <xsl:choose>
      <xsl:when test="$node/*">
        <xsl:variable name="html"><xsl:apply-templates select="$node/node()" mode="html"/></xsl:variable>
        <func:result select="tw:html-text($html)"/>
      </xsl:when>
      <xsl:when test="$atom/@mode = 'base64' or $atom/self::atom:content[contains(@type, '/')]
          [not(starts-with(@type, 'text/') or contains(@type, 'xml'))]">
        <func:result select="''"/>
      </xsl:when>
      <xsl:when test="$atom[not(contains(@type, 'html'))]"><func:result select="string($node)"/></xsl:when>
      <xsl:otherwise><func:result select="tw:html-text($node)"/></xsl:otherwise>
    </xsl:choose>
  </func:function>

  <!-- Writes inline XHTML out again, so that its blocks part words as those of escaped HTML do. -->
  <xsl:template match="*" mode="html">
    <xsl:value-of select="concat('&lt;', local-name(), '>')"/>
    <xsl:apply-templates mode="html"/>
    <xsl:value-of select="concat('&lt;/', local-name(), '>')"/>
  </xsl:template>

  <xsl:template match="text()" mode="html">
    <xsl:value-of select="tw:replace(tw:replace(., '&amp;', '&amp;amp;'), '&lt;', '&amp;lt;')"/>
  </xsl:template>
</xsl:stylesheet>
